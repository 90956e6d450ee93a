//! `hft-example worker`.

use crate::arguments::harmless;
use crate::forecast::SETTINGS;
use crate::input::Input;
use crate::job::{Job, Variant};
use crate::net;
use crate::run::Outputs;
use anyhow::{Context, Result};
use std::net::TcpListener;

#[derive(clap::Args)]
pub struct Args {
    /// HOST:PORT, or a port of 127.0.0.1. Port 0 takes a free one. Off loopback, set REPARA_SECRET
    #[arg(long, value_name = "ADDRESS")]
    listen: String,
}

pub fn run(args: &Args) -> Result<()> {
    let address = net::with_host(&args.listen);
    let listener = TcpListener::bind(&address).with_context(|| format!("cannot listen on {}", harmless(&address)))?;
    // These only lead to the loops, with the types that `run` has. Each run sends its own settings.
    let loops = Variant::ON_CLUSTER.map(|variant| {
        move || {
            drop(
                Outputs::nowhere()
                    .and_then(|mut outputs| Job::new(SETTINGS).run(variant, 0, &mut Input::default(), &mut outputs)),
            )
        }
    });
    match repara::cluster::serve(listener, loops)? {}
}
