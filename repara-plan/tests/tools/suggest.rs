//! The loops here sleep, so workers make them several times as fast on any machine, however busy.

use crate::{outcome, repara};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

const MANIFEST: &str = "[package]\nname = \"user\" # as it was\nedition = \"2021\"\n\n[workspace]\n";

const PROGRAM: &str = r#"use std::{thread::sleep, time::Duration};

fn fetch(key: u64) -> u64 {
    sleep(Duration::from_millis(2));
    key   *   key
}

fn chained() -> u64 {
    let mut link = 3;
    for _ in 0..25 {
        link = fetch(link) % 1000;
    }
    link
}

fn main() {
    let mut total = chained();
    // One call for each line.
    for line in std::io::read_to_string(std::io::stdin()).unwrap().lines() {
        let value = fetch(line.parse().unwrap()); // slow
        total += value;
        println!("{line} {total}");
    }
}
"#;

/// Tests share a build folder, which only one command may use at a time.
static BUILD_FOLDER: Mutex<()> = Mutex::new(());

struct Project(tempfile::TempDir);

impl Project {
    fn with(program: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::create_dir(project.0.path().join("src")).unwrap();
        // With the workspace's versions, cargo needs nothing that it hasn't got.
        let lock = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.lock")).unwrap();
        let input = String::from_iter((0..80).map(|key| format!("{key}\n")));
        for (file, text) in
            [("Cargo.toml", MANIFEST), ("Cargo.lock", &lock), ("src/main.rs", program), ("input", &input)]
        {
            fs::write(project.0.path().join(file), text).unwrap();
        }
        project
    }

    /// The build folder outlasts the test, since a release build of the library is most of its time.
    fn within<'c>(&self, command: &'c mut Command, build_folder: &str) -> &'c mut Command {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join(build_folder);
        let settings = [("CARGO_NET_OFFLINE", "true"), ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")];
        command.current_dir(&self.0).env("CARGO_TARGET_DIR", target).envs(settings)
    }

    fn suggest(&self, options: &[&str], build_folder: &str) -> (i32, String, String) {
        outcome(self.within(repara().args(["suggest", "--yes"]).args(options), build_folder))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }
}

#[test]
fn it_places_attributes_and_writes_nothing_else_and_only_when_asked() {
    let _turn = BUILD_FOLDER.lock();
    let project = Project::with(PROGRAM);
    let files = || ["Cargo.toml", "Cargo.lock", "src/main.rs"].map(|file| project.read(file));
    let before = files();
    let (status, printed, said) = project.suggest(&["--stdin", "input"], "suggest");
    assert!(status == 0 && said.starts_with("This will build `user` and run it many times"), "{printed}{said}");
    let left = printed.split_once("src/main.rs:10 in `chained`").expect(&printed).1.split("\n\n").next().unwrap();
    assert!(printed.starts_with("src/main.rs:19 in `main`") && left.contains("left: "), "{printed}");
    assert!(left.contains("`link`") && printed.contains("+        #[farm("), "{printed}");
    assert_eq!(files(), before);

    let (status, printed, said) = project.suggest(&["--stdin", "input", "--apply"], "suggest");
    assert!(status == 0 && printed.contains("It has been written"), "{printed}{said}");
    let (manifest, program) = (project.read("Cargo.toml"), project.read("src/main.rs"));
    assert!(manifest.starts_with(MANIFEST) && manifest.contains("repara = "), "{manifest}");
    let (attributes, rest): (Vec<_>, Vec<_>) = program.split_inclusive('\n').partition(|line| line.contains("#["));
    assert!(attributes.len() >= 3 && rest.concat() == PROGRAM, "{program}");

    let input = fs::File::open(project.0.path().join("input")).unwrap();
    let (_, printed, said) = outcome(project.within(Command::new(env!("CARGO")).arg("run").stdin(input), "suggest"));
    let link = (0..25).fold(3, |link, _| link * link % 1000);
    let total = |last: u64| link + last * (last + 1) * (2 * last + 1) / 6;
    assert_eq!(printed, String::from_iter((0..80).map(|key| format!("{key} {}\n", total(key)))), "{said}");
}

#[test]
fn a_program_that_cannot_be_its_own_oracle_is_told_why() {
    for (main, expected) in [
        (r#"eprintln!("no input"); std::process::exit(3)"#, "no input"),
        (r#"println!("{}", std::process::id())"#, "from run to run"),
        ("missing()", "doesn't build"),
    ] {
        let (status, printed, said) = Project::with(&format!("fn main() {{ {main} }}")).suggest(&[], "no-oracle");
        assert!(status == 2 && said.contains(expected), "{status}: {printed}{said}");
    }
}

#[test]
fn a_patch_that_scrambles_the_file_in_an_argument_is_not_offered() {
    let _turn = BUILD_FOLDER.lock();
    let project = Project::with(
        r#"use std::{io::Write, thread::sleep, time::Duration};

fn record(key: u64) {
    sleep(Duration::from_millis(4 - key % 4));
    let file = std::fs::File::options().append(true).open(std::env::args().nth(1).unwrap());
    file.unwrap().write_all(format!("{key}\n").as_bytes()).unwrap();
}

fn main() {
    for key in 0..24 {
        record(key);
    }
}
"#,
    );
    let ledger = tempfile::NamedTempFile::new().unwrap();
    let (status, printed, said) = project.suggest(&["--", ledger.path().to_str().unwrap()], "suggest");
    let name = ledger.path().canonicalize().unwrap();
    assert!(status == 0 && printed.contains(&format!("the file {name:?} differs")), "{printed}{said}");
    assert!(printed.contains("there is no patch"), "{printed}");
    assert_eq!(fs::read_to_string(&ledger).unwrap(), "");
}

#[test]
fn it_farms_a_chain_and_offers_apart_what_needs_a_promise() {
    let _turn = BUILD_FOLDER.lock();
    let project = Project::with(
        r#"fn first_large(keys: impl Iterator<Item = u64>) -> Option<u64> {
    for key in keys {
        let value = slow::fetch(key);
        if value > 900 {
            return Some(key);
        }
    }
    None
}

fn main() {
    let values: Vec<u64> = (0..40).filter(|key| key % 9 > 0).map(slow::fetch).collect();
    println!("{values:?} {:?}", first_large(0..99));
}
"#,
    );
    let slow = project.0.path().join("slow");
    fs::create_dir_all(slow.join("src")).unwrap();
    for (file, text) in [
        ("../Cargo.toml", "[package]\nname = \"user\"\nedition = \"2021\"\n\n[dependencies]\nslow.path = \"slow\"\n"),
        ("Cargo.toml", "[package]\nname = \"slow\"\nedition = \"2021\"\n\n[workspace]\n"),
        (
            "src/lib.rs",
            "pub fn fetch(key: u64) -> u64 { std::thread::sleep(std::time::Duration::from_millis(2)); key * key }",
        ),
    ] {
        fs::write(slow.join(file), text).unwrap();
    }
    let (status, printed, said) = project.suggest(&[], "suggest");
    let (verdicts, patch) = printed.split_once("Speed-up of the whole program").expect(&said);
    assert!(status == 0 && patch.contains(".map(#[farm(") && !patch.contains("ahead"), "{printed}");
    let offer = verdicts.split_once("not in the patch: it would run").expect(verdicts).1;
    assert!(offer.contains("ahead(keys)") && offer.contains("You would promise"), "{verdicts}");
}
