use crate::support::Folder;

/// The page for quotes that are a second apart, each of one price.
fn page(symbol: &str, prices: impl Iterator<Item = f64>, options: &str) -> String {
    let rows: String =
        prices.enumerate().map(|(second, price)| format!("{second},{symbol},{price},{price}\n")).collect();
    let folder = Folder::new();
    assert!(
        folder
            .write("in.csv", format!("time,symbol,bid,ask\n{rows}"))
            .run(&format!("run in.csv --db results.db {options}"))
            .succeeded
    );
    let outcome = folder.run("report results.db -o -");
    assert!(outcome.succeeded, "{}", outcome.said);
    outcome.out
}

#[test]
fn the_error_stands_beside_that_of_the_last_price() {
    let options = "--window 3 --slide 1 --horizon 1s";
    // From 100, 101, 100 the parabola goes on to 97, and from 101, 100, 101 to 104: 396.04 and 400 bp off.
    let zigzag = page("A", (0..7).map(|second| f64::from(100 + second % 2)), options);
    assert!(zigzag.contains("<td>5</td><td>4</td><td>398.02</td><td>99.50</td><td>0%</td><td>100%</td>"), "{zigzag}");
    assert!(
        zigzag
            .contains("does worse than the naive forecast that the last price will hold: its mean error is 4.00 times")
    );
    assert!(page("A", (100..110).map(f64::from), options).contains("does better than the naive"));
    assert!(
        page("A", (100..110).map(f64::from), "--window 3 --slide 5 --horizon 1s")
            .contains("No forecast could be scored")
    );
}

#[test]
fn symbols_stay_text_and_nothing_is_fetched() {
    let page = page("<script>alert('&')</script>", [5.0].into_iter(), "--window 1");
    assert!(page.contains("&lt;script&gt;alert('&amp;')&lt;/script&gt;"));
    assert!(!["<script", "src=", "href=", "url(", "NaN"].iter().any(|word| page.contains(word)), "{page}");
}

#[test]
fn the_page_does_not_grow_with_the_run() {
    let size = |rows| page("A", (0..rows).map(|second| f64::from(100 + second % 17)), "--window 1 --slide 1").len();
    assert!(size(24_000) < size(120) * 11 / 10);
}

#[test]
fn the_busiest_symbols_are_charted_unless_others_are_chosen() {
    let rows: String =
        (1..=8).flat_map(|symbol| (0..symbol).map(move |second| format!("{second},S{symbol},1,2\n"))).collect();
    let folder = Folder::new();
    assert!(
        folder
            .write("in.csv", format!("time,symbol,bid,ask\n{rows}"))
            .run("run in.csv --window 1 --slide 1 --db results.db")
            .succeeded
    );
    let charted = |options: &str| {
        let page = folder.run(&format!("report results.db -o - {options}")).out;
        page.split("<bdi>").skip(1).map(|rest| &rest[..2]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([charted(""), charted("--symbol S1 --symbol S7")], ["S8 S7 S6 S5 S4 S3", "S1 S7"]);
    folder.run("report results.db --symbol S9").fails_with("run 1 has no result for the symbol \"S9\"");
    folder.run("report results.db --run 2").fails_with("it has no run 2");
    folder.run("report missing.db").fails_with("there is no such database");
    assert!(!folder.path("missing.db").exists() && !folder.path("report.html").exists());
}

#[cfg(unix)]
#[test]
fn a_database_in_a_read_only_folder_is_reported() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    let folder = Folder::new();
    assert!(
        folder.write("in.csv", "time,symbol,bid,ask\n0,A,1,2\n").run("run in.csv --window 1 --db 5%?.db").succeeded
    );
    let expected = folder.run("report 5%?.db -o -").out;
    // Another user may not reach the build's folder. A copy that this process wrote could be busy in another test's child.
    assert!(
        std::process::Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_hft-example"))
            .arg(folder.path("program"))
            .status()
            .unwrap()
            .success()
    );
    let mut command = std::process::Command::new(folder.path("program"));
    // Permissions don't bind root.
    if folder.path("in.csv").metadata().unwrap().uid() == 0 {
        command.uid(65_534);
    }
    fs::set_permissions(folder.path("."), Permissions::from_mode(0o555)).unwrap();
    let outcome = crate::support::finish(command.args(["report", "5%?.db", "-o", "-"]).current_dir(folder.path(".")));
    fs::set_permissions(folder.path("."), Permissions::from_mode(0o755)).unwrap();
    assert!(outcome.out == expected && expected.contains("<html"), "{}", outcome.said);
}
