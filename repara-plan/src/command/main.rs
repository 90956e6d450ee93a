//! The `repara` command.

mod check;
mod difference;
mod page;
mod planning;
mod process;
mod show;
mod suggest;

use anyhow::Context;
use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;

/// Places repara's attributes in a program, checks its result, and says whether its deadlines hold.
#[derive(Parser)]
#[command(name = "repara", version)]
enum Command {
    /// Find a cargo project's hot loops, and the attributes that make them faster
    ///
    /// It builds a copy of the project and runs it many times. A placing is kept only if the output stays the same and the
    /// program gets faster. The exit status is 0 with or without a patch, and 2 if the program can't be measured.
    Suggest(suggest::Suggest),
    /// Compare a command's sequential run with runs under shuffled schedules
    ///
    /// It runs the command many times, on your real files. It compares standard output and the exit status, but no file,
    /// and names the loop that makes them differ. The exit status is 0 if they agree, 1 if not, and 2 for bad use.
    Check(check::Check),
    /// Work out a model's loads, response times and highest rates
    ///
    /// Run a program with REPARA_PROFILE=model.toml for its model. The exit status is 0 if every deadline holds, 1 if not,
    /// and 2 for a bad file.
    Analyze(planning::Analyze),
    /// Find what to fuse, replicate or move
    ///
    /// Run a program with REPARA_PLAN=plan.toml to apply the plan. The exit status is 0 if there is one, 1 if not, and 2 for
    /// a bad file.
    Plan(planning::Plan),
    #[command(hide = true)]
    Traced(suggest::Traced),
}

fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::Suggest(args) => args.run().map(|text| (text, true)),
        Command::Check(args) => args.run(),
        Command::Analyze(args) => planning::analyze(&args),
        Command::Plan(args) => planning::plan(&args),
        Command::Traced(args) => args.run().map(|()| (String::new(), true)),
    };
    let printed = done.and_then(|(text, is_good)| match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(is_good),
    });
    ExitCode::from(printed.inspect_err(|error| eprintln!("error: {error:#}")).map_or(2, |is_good| u8::from(!is_good)))
}
