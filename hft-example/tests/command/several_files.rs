//! Runs of more than one file, and files that must be unpacked or converted first.

use crate::support::{Folder, run};
use std::io::Write;
use zip::write::{SimpleFileOptions, ZipWriter};

#[test]
fn files_in_a_row_give_what_one_does_whatever_their_layouts() {
    let feed = run("generate --quotes 4000 --symbols 3 --trade-share 0.2", "").out;
    let (header, rows) = feed.split_once('\n').unwrap();
    let (rows, folder) = (rows.lines().collect::<Vec<_>>(), Folder::new());
    let part = |title: &str, rows: &[&str]| format!("{title}{header}\n{}", rows.join("\n"));
    folder.write("a.csv", part("", &rows[..700])).write("b.csv", part("My export\n", &rows[700..]).replace(',', "\t"));
    let whole = run("run - --window 50", &feed);
    assert!(
        folder.run("run a.csv b.csv --window 50 --db results.db").rows() == whole.rows() && whole.rows().len() > 100
    );
    folder.run("report results.db -o b.csv").fails_with("would overwrite the input of a run");
    folder.run("run a.csv b.csv -o b.csv").fails_with("would overwrite the input");

    folder.write("out.csv", "kept").run("run a.csv missing.csv -o out.csv").fails_with("cannot open missing.csv");
    assert_eq!(folder.read("out.csv"), b"kept");
    folder.write("c.csv", part("Title\n", &["1767623400,A,x,2,,"])).run("run a.csv c.csv").fails_with("c.csv, line 3");
}

#[test]
fn each_day_takes_its_date_from_its_own_name() {
    let folder = Folder::new();
    for (day, price) in [("20260105", 10), ("20260106", 12)] {
        folder.write(&format!("q{day}.csv"), "time,symbol,bid,ask\n09:31,A,10,11");
        folder.write(&format!("t{day}.csv"), format!("time,symbol,price,size\n09:30,A,{price},1"));
    }
    let outcome = folder
        .run("run q20260105.csv q20260106.csv --trades t20260105.csv --trades t20260106.csv --window 1 --slide 1");
    let rows: Vec<_> = outcome.rows().iter().map(|row| [row[2], row[6]]).collect();
    assert_eq!(rows, [["2026-01-05T09:31:00Z", "10"], ["2026-01-06T09:31:00Z", "11"]]);
}

#[test]
fn an_option_goes_to_the_file_that_needs_it() {
    let folder = Folder::new();
    let vwap = |quotes: &str, trades: &str, options: &str| {
        folder
            .write("q.csv", format!("time,bid,ask\n{quotes},10,11"))
            .write("t.csv", format!("time,price,size\n{trades},10.5,1"));
        let outcome = folder.run(&format!("run q.csv --trades t.csv --window 1 --date 2026-01-05 {options}"));
        assert!(!outcome.said.contains("--time-unit") && outcome.rows()[0][2] == "2026-01-05T14:30:01Z", "{outcome:?}");
        outcome.rows()[0][6].to_owned()
    };
    assert_eq!(vwap("52201", "1767623400000", "--time-unit s"), "10.5");
    assert_eq!(vwap("1767623401000", "52200", "--time-unit s"), "10.5");
    assert_eq!(vwap("1767623401000", "52202", "--time-unit s"), "");
    assert_eq!(vwap("143001", "52200000", "--time-unit clock --trades-time-unit ms --decimal comma"), "10.5");
}

#[test]
fn files_that_share_no_symbol_are_refused() {
    let folder = Folder::new();
    folder.write("q.csv", "time,bid,ask\n2,10,11").write("qa.csv", "time,symbol,bid,ask\n2,A,10,11");
    folder.write("t.csv", "time,price,size\n1,10,1").write("tb.csv", "time,symbol,price,size\n1,B,10,1");
    folder.write("tbc.csv", "time,symbol,price,size\n1,B,10,1\n1,C,9,1");
    let with = |args: &str| folder.run(&format!("run --window 1 {args}"));
    for args in [
        "qa.csv --trades tb.csv",
        "qa.csv --trades t.csv",
        "q.csv --trades tbc.csv",
        "q.csv --trades tb.csv --symbol A",
    ] {
        with(args).fails_with("share no symbol");
    }
    with("qa.csv --trades tb.csv --symbol A").fails_with("--symbol is for a file that doesn't");
    for (args, symbol) in [
        ("q.csv --trades tb.csv", "B"),
        ("q.csv --trades tbc.csv --symbol B", "B"),
        ("qa.csv --trades t.csv --symbol A", "A"),
        ("q.csv --trades t.csv", "q"),
    ] {
        let outcome = with(args);
        assert_eq!([outcome.rows()[0][0], outcome.rows()[0][6]], [symbol, "10"], "{args}");
    }
}

#[test]
fn the_advice_for_an_archive_names_only_its_tables() {
    let folder = Folder::new();
    for (members, advice) in [
        (&["status report.txt", "day.csv"][..], "`unzip -p 'a.zip' 'day.csv'`"),
        (&["1.csv", "2.csv", "__MACOSX/._1.csv"], "`unzip -p 'a.zip' '*.csv' -x '__MACOSX/*'`"),
        (&["readme", "the ticks.txt"], "`unzip -p 'a.zip' 'the ticks.txt'`"),
        (&["[Content_Types].xml"], "is a workbook"),
    ] {
        let mut archive = ZipWriter::new(std::fs::File::create(folder.path("a.zip")).unwrap());
        for name in members {
            archive.start_file(name, SimpleFileOptions::default()).unwrap();
            archive.write_all(name.as_bytes()).unwrap();
        }
        archive.finish().unwrap();
        folder.run("run a.zip").fails_with(advice);
    }
}

#[test]
fn other_formats_are_refused_by_name() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| "time,bid,ask\n1,1,2\n".encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for (content, message) in [
        (b"PAR1\x15\x04".to_vec(), "is Parquet: convert it with `duckdb -c \"COPY (FROM read_parquet('it''s'))"),
        (b"{\"time\":1,\"bid\":1,\"ask\":2}\n".to_vec(), "is JSON Lines: convert it with `duckdb"),
        (b"BZh91AY".to_vec(), r"`bzip2 -dc 'it'\''s'`"),
        (utf16(u16::to_le_bytes), "is not UTF-8 text"),
        (utf16(u16::to_be_bytes), "is not UTF-8 text"),
    ] {
        Folder::new().write("it's", content).run("run it's").fails_with(message);
    }
}
