//! Runs the programs of `src/main.rs`.

use std::io::{PipeReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::{thread, time::Duration};

const SHUFFLES: [Option<&str>; 3] = [None, Some("1"), Some("2")];

/// A program, and the one pipe that has both its outputs.
type Running = (Child, PipeReader);

fn spawn(mut command: Command, shuffle: Option<&str>) -> Running {
    let (output, into) = std::io::pipe().unwrap();
    command
        .env_remove("RUST_BACKTRACE")
        .env_remove("REPARA_SHUFFLE")
        .envs(shuffle.map(|seed| ("REPARA_SHUFFLE", seed)));
    (command.stdin(Stdio::piped()).stdout(into.try_clone().unwrap()).stderr(into).spawn().unwrap(), output)
}

fn start(name: &str, version: &str, shuffle: Option<&str>) -> Running {
    let mut command = Command::new(env!("CARGO_BIN_EXE_output"));
    command.args([name, version]);
    spawn(command, shuffle)
}

/// Gives `talk` the program's pipes, and returns its result with the exit status. Fails if either hangs.
fn watch<R: Send + 'static>(
    (mut child, mut output): Running,
    talk: impl FnOnce(&mut dyn Write, &mut dyn Read) -> R + Send + 'static,
) -> (R, Option<i32>) {
    let ((done, result), mut input) = (mpsc::channel(), child.stdin.take().unwrap());
    thread::spawn(move || done.send(talk(&mut input, &mut output)));
    let result = result.recv_timeout(Duration::from_secs(60));
    let status = (0..6000).take_while(|_| result.is_ok()).find_map(|_| {
        thread::sleep(Duration::from_millis(10));
        child.try_wait().unwrap()
    });
    _ = (child.kill(), child.wait());
    (result.expect("the talk fails or hangs"), status.expect("the program hangs").code())
}

fn everything(name: &str, version: &str, shuffle: Option<&str>) -> (String, Option<i32>) {
    watch(start(name, version, shuffle), |_, output| std::io::read_to_string(output).unwrap())
}

macro_rules! same_when_erased {
    ($($name:ident $status:literal)*) => {$(
        #[test]
        fn $name() {
            let (expected, status) = everything(stringify!($name), "erased", None);
            assert!(status == Some($status) && !expected.is_empty());
            for shuffle in SHUFFLES {
                let (text, status) = everything(stringify!($name), "annotated", shuffle);
                let difference = text.lines().zip(expected.lines()).enumerate().find(|(_, (got, wanted))| got != wanted);
                assert_eq!((difference, text.len(), status), (None, expected.len(), Some($status)), "{shuffle:?}");
            }
        }
    )*};
}

same_when_erased! {
    a_chain_prints_until_its_consumer_stops 0
    a_chain_exits_after_the_earlier_values 6
    every_stage_prints_until_a_break 0
    the_last_stage_prints_unseen 0
    inner_loops_print 0
    a_loop_in_a_farm_prints 0
    a_farm_prints_and_panics 101
    the_caller_holds_the_lock 0
    a_farm_exits_from_a_closure 3
    an_earlier_break_wins_over_an_exit 0
    an_exit_does_not_wait_for_the_source 4
    both_streams_keep_their_order_until_a_panic 101
    the_caller_holds_the_lock_of_standard_error 0
    a_panic_past_an_exit_calls_no_hook 0
    only_the_earliest_panic_calls_the_hook 101
}

/// If the calling thread ran the item itself, a note says that the panic is reported late.
#[test]
fn a_chain_panics_only_where_its_consumer_comes() {
    let expected = everything("a_chain_panics_only_where_its_consumer_comes", "erased", None);
    for shuffle in SHUFFLES {
        let (text, status) = everything("a_chain_panics_only_where_its_consumer_comes", "annotated", shuffle);
        let lines = text.split_inclusive('\n').filter(|line| !line.contains("the next panic is reported late"));
        assert!((lines.collect(), status) == expected && status == Some(101), "{shuffle:?}");
    }
}

fn expect(output: &mut dyn Read, text: &str) {
    let mut got = vec![0; text.len()];
    output.read_exact(&mut got).unwrap();
    assert_eq!(String::from_utf8(got).unwrap(), text);
}

#[test]
fn a_prompt_shows_after_the_answer_before_it() {
    for shuffle in SHUFFLES {
        let talk = |input: &mut dyn Write, output: &mut dyn Read| {
            expect(output, "> ");
            for (lines, answers) in [("a\n", "1\n> "), ("bb\nccc\n", "2\n> 3\n> "), ("\n", "0\n> ")] {
                input.write_all(lines.as_bytes()).unwrap();
                expect(output, answers);
            }
        };
        // Its last prompt has been read, so it writes nothing to the closed pipe.
        assert_eq!(watch(start("prompts", "annotated", shuffle), talk).1, Some(0));
    }
}

#[test]
fn text_that_had_to_wait_shows_while_its_item_is_blocked() {
    let child = start("text_shows_while_its_item_is_blocked", "annotated", None);
    assert_eq!(watch(child, |_, output| expect(output, "> ")).1, Some(0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_deadlock_on_the_callers_lock_is_explained() {
    explains_its_deadlock("a_called_function_prints_under_the_callers_lock");
    explains_its_deadlock("a_called_function_prints_under_the_callers_lock_before_the_source_has_ended");
}

#[cfg(target_os = "linux")]
fn explains_its_deadlock(program: &str) {
    use std::io::BufRead;
    let (mut child, output) = start(program, "annotated", None);
    let (done, said) = mpsc::channel();
    let mut lines = std::io::BufReader::new(output).lines().map(Result::unwrap);
    thread::spawn(move || done.send(lines.find(|line| line.starts_with("repara:"))));
    let said = said.recv_timeout(Duration::from_secs(60));
    _ = (child.kill(), child.wait());
    let said = said.unwrap().unwrap();
    assert!(["stage `reports`", "src/main.rs:", "`stdout().lock()`"].iter().all(|part| said.contains(part)), "{said}");
}

#[test]
fn a_closed_pipe_ends_the_loop_with_the_panic_of_println() {
    for (version, shuffle) in [("erased", None), ("annotated", None), ("annotated", Some("1"))] {
        let child = start("prints_for_ever", version, shuffle);
        assert_eq!(watch(child, |_, output| output.read_exact(&mut [0; 100_000]).unwrap()).1, Some(101));
    }
}

#[test]
fn an_exit_under_abort_comes_after_the_earlier_items() {
    let arguments =
        ["build", "--quiet", "--package=output", "--example=exit_in_a_farm", "--config=profile.dev.panic='abort'"];
    assert!(Command::new(env!("CARGO")).args(arguments).status().unwrap().success());
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_output")).with_file_name("examples/exit_in_a_farm");
    let expected = String::from_iter((0..2000u64).map(|n| format!("{}\n", n * n)));
    for shuffle in SHUFFLES {
        let read = |_: &mut dyn Write, output: &mut dyn Read| std::io::read_to_string(output).unwrap();
        assert_eq!(watch(spawn(Command::new(&program), shuffle), read), (expected.clone(), Some(2)), "{shuffle:?}");
    }
}
