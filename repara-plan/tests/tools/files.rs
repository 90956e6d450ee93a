//! `repara suggest` changes no file of the user's, and compares those that the program writes.
//!
//! Most programs here end at once, so the command stops after the first few runs. They assert what they find, so a stale
//! copy or a missing file is a failure.

use crate::{outcome, repara};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

const PRELUDE: &str = r#"#![allow(unused)]
use std::{env, fs, io::Write, path::Path};

/// The file must be as the user has it, in every run.
fn append(path: impl AsRef<Path>) {
    assert_eq!(fs::read_to_string(&path).unwrap(), "old\n");
    writeln!(fs::File::options().append(true).open(path).unwrap(), "new").unwrap();
}

fn create(path: impl AsRef<Path>) {
    writeln!(fs::File::create_new(path).unwrap(), "new").unwrap();
}

fn argument(at: usize) -> String {
    env::args().nth(at).unwrap()
}
"#;

/// A folder with `project` and, beside it, `data/ledger`. It lies in the temporary folder, which must be no less safe.
struct Home(tempfile::TempDir);

impl Home {
    /// `DATA` in the program is the real path of `data`.
    fn with(main: &str) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.write("project/Cargo.toml", "[package]\nname = \"user\"\nedition = \"2021\"\n\n[workspace]\n");
        home.write("data/ledger", "old\n");
        home.write_program("project/src/main.rs", main);
        home
    }

    fn write_program(&self, file: &str, main: &str) {
        self.write(file, &format!("{PRELUDE}fn main() {{ {main} }}").replace("DATA", &self.path("data")));
    }

    fn path(&self, path: &str) -> String {
        self.0.path().canonicalize().unwrap().join(path).to_str().unwrap().to_owned()
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(Path::new(&self.path(file)).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn link(&self, link: &str, target: &str) {
        symlink(target, self.path(link)).unwrap();
    }

    /// Every path but the build folder, with a file's text.
    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = WalkDir::new(&self.0).into_iter().filter_entry(|entry| entry.file_name() != "target");
        let is_small = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20);
        let paths = entries.map(|entry| entry.unwrap().into_path());
        paths.map(|path| (path.clone(), is_small(&path).then(|| fs::read(path).unwrap()))).collect()
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = repara();
        command.arg("suggest").args(arguments).current_dir(self.path("project")).stdin(Stdio::null());
        command.env("CARGO_TARGET_DIR", self.path("project/target"));
        command.envs([("CARGO_NET_OFFLINE", "true"), ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")]);
        command
    }

    /// Asserts the exit status and that no file has changed. Returns all that was printed.
    fn run(&self, command: &mut Command, expected: i32) -> String {
        let before = self.contents();
        let (status, printed, said) = outcome(command);
        assert_eq!(status, expected, "{printed}{said}");
        assert_eq!(self.contents(), before, "{printed}{said}");
        printed + &said
    }

    /// Where the kernel can't deny writes, copies must protect the files all the same.
    fn suggest(&self, arguments: &[&str], expected: i32) -> String {
        self.run(&mut self.command(&[&["--yes"], arguments].concat()), expected)
    }
}

#[test]
fn links_lead_to_copies() {
    let home = Home::with(
        r#"append("ledger"); append("folder/inner/book"); append("folder/inner/up/inner/far"); append("chain");
           fs::write("dangling", "new").unwrap();
           assert!(fs::read("cycle").is_err() && fs::read("same").unwrap() == b"old\nnew\n");
           fs::write("null", "new").unwrap();"#,
    );
    for file in ["shelf/inner/book", "far/one", "far/two"] {
        home.write(file, "old\n");
    }
    home.link("project/ledger", &home.path("data/ledger"));
    home.link("project/same", "../data/ledger");
    home.link("project/folder", "../shelf");
    home.link("shelf/inner/up", "..");
    home.link("shelf/inner/far", "../../far/one");
    home.link("project/chain", "../data/next");
    home.link("data/next", "../far/two");
    home.link("project/dangling", "../data/missing");
    home.link("project/cycle", "../data/cycle");
    home.link("data/cycle", "../project/cycle");
    home.link("project/null", "/dev/null");
    home.suggest(&[], 0);
}

#[test]
fn paths_in_the_arguments_lead_to_copies() {
    let home = Home::with(
        r#"let all = Vec::from_iter(env::args_os().map(|argument| argument.to_string_lossy().into_owned()));
           for at in 1..=3 { append(&all[at]); }
           append(&all[4]["--out=".len()..]); append(&all[5]["-o".len()..]); append(&all[6]["of=".len()..]);
           create(&all[7]); create(format!("{}.beside", all[7]));
           fs::create_dir_all(&all[8]).unwrap(); create(format!("{}/file", all[8]));
           append(format!("{}book", all[9])); create(format!("{}new", all[9]));
           append(&all[10]);
           assert_eq!(all[11..15], ["/", "/no-such-folder/users", "/dev/null", "--fast"]);
           append(env::args_os().nth(15).unwrap());"#,
    );
    for file in ["data/1", "data/2", "data/3", "data/4", "data/5", "data/6", "shelf/book", "project/own"] {
        home.write(file, "old\n");
    }
    let not_text =
        Path::new(&home.path("data")).join(OsStr::from_bytes(if cfg!(target_os = "linux") { b"\xff" } else { b"7" }));
    fs::write(&not_text, "old\n").unwrap();
    let arguments = [
        &home.path("data/1"),
        "../data/2",
        &("../".repeat(40) + &home.path("data/3")),
        &format!("--out={}", home.path("data/4")),
        &format!("-o{}", home.path("data/5")),
        "of=../data/6",
        &home.path("data/new"),
        "../data/new-folder/inner",
        &home.path("shelf/"),
        &home.path("project/own"),
        "/",
        "/no-such-folder/users",
        "/dev/null",
        "--fast",
    ];
    home.run(home.command(&["--yes", "--"]).args(arguments).arg(not_text), 0);
}

#[test]
fn the_copies_are_compared() {
    let home = Home::with("fs::write(argument(1), std::process::id().to_string()).unwrap();");
    home.link("project/link", "../data/ledger");
    for (argument, name) in
        [("../data/new", &*home.path("data/new")), ("link", &home.path("data/ledger")), ("own", "own")]
    {
        let said = home.suggest(&["--", argument], 2);
        assert!(said.contains(&format!("the file {name:?} differs")), "{said}");
    }
}

#[test]
fn a_link_that_the_program_makes_is_not_followed_when_the_copy_is_restored() {
    let home = Home::with(
        r#"append("books/ledger"); fs::remove_dir_all("books").unwrap(); std::os::unix::fs::symlink("DATA", "books").unwrap();"#,
    );
    home.write("project/books/ledger", "old\n");
    home.write("data/ledger", "the user's own\n");
    home.suggest(&[], 0);
}

#[test]
fn too_much_to_copy_is_refused_before_a_build_and_may_be_read_in_place() {
    let home = Home::with(r#"assert_eq!(fs::metadata("input/large").unwrap().len(), 5 << 30);"#);
    File::create(home.path("data/large")).unwrap().set_len(5 << 30).unwrap();
    home.link("project/input", "../data");
    let (said, data) = (home.suggest(&[], 2), home.path("data"));
    assert!(said.contains("project/input\" leads to too much to copy") && said.contains("4 GiB"), "{said}");
    assert!(said.contains(&format!("--read-only {data:?}")) && !said.contains("Building"), "{said}");
    home.suggest(&["--read-only", &data, "--read-only", "../data/ledger"], 0);
}

#[test]
fn a_file_that_no_argument_names_is_copied_on_request() {
    let home = Home::with(r#"append("../data/ledger");"#);
    assert!(home.suggest(&[], 2).contains("--copy PATH"));
    home.suggest(&["--copy", "../data"], 0);
}

#[test]
fn temporary_files_are_private_and_not_compared() {
    let main = r#"create(env::temp_dir().join("same")); create(env::temp_dir().join(std::process::id().to_string()));"#;
    Home::with(main).suggest(&[], 0);
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sandbox {
    use super::*;
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};
    use std::thread;

    /// Adds a sandbox to this thread, which denies nothing.
    fn add_a_sandbox() -> bool {
        let writes = AccessFs::from_write(ABI::V3);
        let rules = Ruleset::default().handle_access(writes).unwrap().create().unwrap();
        let status = rules.add_rules(path_beneath_rules(["/"], writes)).unwrap().restrict_self();
        status.is_ok_and(|status| status.ruleset == RulesetStatus::FullyEnforced)
    }

    /// On an old kernel, what there is to test is that the command doesn't run the program.
    fn can_deny_writes(home: &Home) -> bool {
        let can = thread::spawn(add_a_sandbox).join().unwrap();
        assert!(can || home.run(&mut home.command(&["--"]), 2).contains("--yes"));
        can
    }

    #[test]
    fn every_kind_of_write_elsewhere_is_denied_and_named_even_if_the_program_ignores_that() {
        let home = Home::with(
            r#"extern "C" { fn truncate(path: *const std::ffi::c_char, length: i64) -> i32; }
               let ledger = "DATA/ledger";
               match &*argument(1) {
                   "append" => drop(fs::File::options().append(true).open(ledger).map(|mut file| file.write(b"new"))),
                   "truncate" => drop(unsafe { truncate(c"DATA/ledger".as_ptr(), 0) }),
                   "remove" => drop(fs::remove_file(ledger)),
                   "replace" => drop(fs::write("new", "").and_then(|()| fs::rename("new", ledger))),
                   "link" => drop(fs::hard_link(ledger, "new").and_then(|()| fs::write("new", ""))),
                   "folder" => drop(fs::create_dir("DATA/ledger.d")),
                   "thread" => drop(std::thread::spawn(move || fs::write(ledger, "")).join()),
                   "child" => drop(std::process::Command::new("sh").args(["-c", "cd DATA; echo new >> ledger"]).status()),
                   _ => append(ledger),
               }"#,
        );
        if can_deny_writes(&home) {
            for how in ["append", "truncate", "remove", "replace", "link", "folder", "thread", "child", "panic"] {
                let (said, data) = (home.suggest(&["--", how], 2), home.path("data"));
                assert!(said.contains(&format!("was denied:\n    \"{data}/ledger")), "{how}: {said}");
                assert!(said.contains(&format!("--allow-write {data:?}")), "{how}: {said}");
            }
        }
    }

    #[test]
    fn a_read_only_path_is_not_written() {
        let home = Home::with("append(argument(1));");
        if can_deny_writes(&home) {
            let said = home.suggest(&["--read-only", "../data", "--", "../data/ledger"], 2);
            assert!(said.contains(&format!("was denied:\n    {:?}", home.path("data/ledger"))), "{said}");
        }
    }

    #[test]
    fn a_build_script_is_denied_too() {
        let home = Home::with("");
        home.write_program("project/build.rs", r#"append("DATA/ledger");"#);
        if can_deny_writes(&home) {
            let said = home.suggest(&[], 2);
            assert!(said.contains("the build tries to write") && said.contains(&home.path("data/ledger")), "{said}");
        }
    }

    #[test]
    fn an_allowed_folder_and_the_standard_streams_are_written() {
        let home = Home::with(
            r#"for path in ["DATA/log", "/dev/stdout", "/dev/stderr"] { fs::write(path, "new").unwrap(); }"#,
        );
        let (status, printed, said) = outcome(&mut home.command(&["--yes", "--allow-write", "../data"]));
        assert_eq!(status, 0, "{printed}{said}");
        assert_eq!(fs::read_to_string(home.path("data/log")).unwrap(), "new");
    }

    #[test]
    fn without_a_sandbox_nothing_runs_until_the_user_agrees() {
        let home = Home::with(r#"append("ledger");"#);
        home.link("project/ledger", "../data/ledger");
        let test = move || {
            // The kernel gives a thread and its children only so many, which leaves the command none.
            assert!((0..100).any(|_| !add_a_sandbox()));
            let said = home.run(&mut home.command(&["--"]), 2);
            assert!(said.contains("can't be denied") && said.contains("--yes") && !said.contains("Building"), "{said}");
            assert!(home.suggest(&[], 0).contains("can't be denied"));
        };
        thread::spawn(test).join().unwrap();
    }
}
