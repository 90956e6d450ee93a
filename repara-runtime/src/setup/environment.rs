//! The variables that change how every loop runs. They are read once.

use crate::error::{ErrorKind, Fault};
use crate::profile::LoopId;
use crate::sys::sync::Lock;
use crate::sys::warn;
use std::io::Write;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

/// Which devices a farm with `target(gpu)` may use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gpu {
    Off,
    /// A GPU, while it is faster.
    Auto,
    /// Any, while it is faster.
    Any,
    /// Any, for every item.
    Require,
}

pub(crate) struct Environment {
    #[cfg_attr(not(feature = "gpu"), allow(dead_code, reason = "a wrong value is refused all the same"))]
    pub gpu: Gpu,
    is_sequential: bool,
    pub shuffle: Option<u64>,
    /// The file and the line of the one loop that is shuffled. The others are then sequential.
    only: Option<(String, u32)>,
    /// Where `repara check` wants to be told of each loop that starts.
    loop_list: Option<PathBuf>,
}

impl Environment {
    pub fn is_sequential(&self, place: &Location) -> bool {
        let is_another = |(file, line): &(String, u32)| *line != place.line() || file != place.file();
        self.is_sequential || self.only.as_ref().is_some_and(is_another)
    }

    pub fn note_start(&self, id: &LoopId) {
        static LISTED: Lock<Vec<&Location>> = Lock::new(Vec::new());
        let Some(list) = &self.loop_list else { return };
        let mut listed = LISTED.lock();
        if !listed.contains(&id.place) {
            listed.push(id.place);
            // In one write, since other processes may add to the list too.
            let line = format!("{}:{}\t{}\n", id.place.file(), id.place.line(), id.name);
            let written =
                fs::File::options().append(true).open(list).and_then(|mut file| file.write_all(line.as_bytes()));
            written.unwrap_or_else(|error| warn(format_args!("cannot write {list:?}: {error}")));
        }
    }
}

pub(crate) static ENVIRONMENT: LazyLock<Result<Environment, Fault>> = LazyLock::new(|| {
    let is_sequential = read("REPARA_SEQUENTIAL", "0 or 1", |value| ["0", "1"].contains(&value).then(|| value == "1"))?;
    let shuffle = read("REPARA_SHUFFLE", "a whole number, the seed", |value| value.parse().ok())?;
    let only = read("REPARA_SHUFFLE_ONLY", "a loop's place, such as src/main.rs:12", |value| {
        value.rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)))
    })?;
    let loop_list = env::var_os("REPARA_LOOP_LIST").map(PathBuf::from);
    let gpu = read("REPARA_GPU", "off, auto, any or require", |value| {
        let all = [("off", Gpu::Off), ("auto", Gpu::Auto), ("any", Gpu::Any), ("require", Gpu::Require)];
        all.into_iter().find_map(|(word, gpu)| (word == value).then_some(gpu))
    })?;
    Ok(Environment {
        gpu: gpu.unwrap_or(Gpu::Auto),
        is_sequential: is_sequential == Some(true),
        shuffle,
        only,
        loop_list,
    })
});

fn read<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>, Fault> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| {
        let refused = || ErrorKind::Environment.because(format!("{name} must be {expected}, not {value:?}"));
        value.to_str().and_then(parse).ok_or_else(refused)
    });
    parsed.transpose()
}
