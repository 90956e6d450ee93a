use crate::support::{Folder, VARIANTS, command, finish, run, run_all_variants};
use std::io::{BufRead, BufReader, Write};
use std::{fs, process::Stdio, sync::mpsc, thread, time::Duration};

const HEADER: &str = "time,symbol,bid,ask\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_layout_of_a_file_does_not_matter() {
    let clean = "time,symbol,bid,ask\n1135693874.908,ZOOZ W,1234.5,1235\n";
    let texts = [
        clean,
        "\u{feff}\"ASK\", Bid ,note,Symbol,Time\r\n\r\n,,,,\r\n1235, 1234.5,\"a,\nb\",ZOOZ W,\"2005-12-27T09:31:14.908-05:00\"\r\n",
        "time,symbol,bid,ask,note\r1135693874908,ZOOZ W,1234.5,1235,5\" disk\r\x1a",
        "sep=;\nQuotes, by time and symbol;;;\n\nDate;Time;Ticker;Bid (EUR);Offer\n27.12.2005;14:31:14,908;ZOOZ W;1.234,50;1.235\n",
        "date\tsymbol\tbid\task\n12/27/2005 2:31:14.908 PM\tZOOZ W\t1,234.50\t1,235\t\n",
        "time|symbol|bid|ask\ntime|symbol|bid|ask\n20051227 143114908|ZOOZ W|1234.5|1235",
        "time, symbol, bid, ask\n1135693874908, \"ZOOZ W\", \"1234.5\", 1235\n",
    ];
    let (head, tail) = clean.as_bytes().split_at(25);
    let encoded =
        [utf16(clean, u16::to_le_bytes), gzip(&utf16(clean, u16::to_be_bytes)), [gzip(head), gzip(tail)].concat()];
    for text in texts.map(Vec::from).into_iter().chain(encoded) {
        let expected = [[
            "ZOOZ W",
            "0",
            "2005-12-27T14:31:14.908Z",
            "1234.5",
            "1235",
            "flat",
            "",
            "",
            "1234.5",
            "1235",
            "2005-12-27T14:31:14.908Z",
        ]];
        assert_eq!(run("run - --window 1", &text).rows(), expected, "{}", text.escape_ascii());
    }
}

#[test]
fn options_settle_what_a_file_does_not_show() {
    for (options, text, refusal) in [
        ("--columns _,time,symbol,bid,ask", "x,1706781600,A,1.5,2", "has no header"),
        ("--columns time=2,symbol=3,bid=4,ask=5", "x,1706781600,A,1.5,2", "has no header"),
        ("--columns time,symbol,bid,ask", "Zeit;Wert;Geld;Brief\n1706781600;A;1,5;2", "has no header"),
        ("--columns ask=Brief", "time,symbol,bid,Brief\n1706781600,A,1.5,2", "there is no `ask` column"),
        ("--columns bid=4", "time,symbol,bid,Bid Price,ask\n1706781600,A,7,1.5,2", "as in --columns bid=3"),
        ("--date-order dmy", "time,symbol,bid,ask\n01/02/2024 10:00,A,1.5,2", "give --date-order"),
        ("--decimal comma", "time;symbol;bid;ask\n1706781600;A;1,500;2", "give --decimal"),
        ("--symbol A", "time,bid,ask\n1706781600,1.5,2", "give --symbol"),
        ("--time-unit s", "date,time,symbol,bid,ask\n2024-02-01,36000,A,1.5,2", "give --time-unit"),
    ] {
        run("run - --window 1", text).fails_with(refusal);
        let expected =
            [["A", "0", "2024-02-01T10:00:00Z", "1.5", "2", "flat", "", "", "1.5", "2", "2024-02-01T10:00:00Z"]];
        assert_eq!(run(&format!("run - --window 1 {options}"), text).rows(), expected, "{options}");
    }
}

#[test]
fn a_file_lends_its_name_to_the_symbol_and_the_date() {
    let folder = Folder::new();
    let text = "time,bid,ask\n9:30:00,1,2\n";
    folder.write("EURUSD.csv.gz", gzip(text.as_bytes())).write("q_20240201.csv", text);
    let undated = folder.run("run EURUSD.csv.gz --window 1");
    assert!(undated.rows()[0][..3] == ["EURUSD", "0", "1970-01-01T09:30:00Z"] && undated.said.contains("give --date"));
    assert_eq!(folder.run("run q_20240201.csv --window 1").rows()[0][2], "2024-02-01T09:30:00Z");
    assert_eq!(folder.run("run q_20240201.csv --window 1 --date 2020-05-06").rows()[0][2], "2020-05-06T09:30:00Z");
}

#[test]
fn crossed_quotes_and_times_that_go_backwards_are_kept_and_counted() {
    let outcome = run("run - --window 1 --slide 1", format!("{HEADER}5,A,1,2\n4,B,1,2\n3,A,2,1.5\n3,A,1,2\n"));
    assert!(
        outcome.rows().len() == 4 && outcome.said.contains("kept       1 crossed quotes, and 1 ticks whose time goes")
    );
}

#[test]
fn bad_rows_are_skipped_and_counted_on_request_in_whatever_block_they_are() {
    let row = |n: usize| match n % 3000 {
        0 => format!("x,A,1,2,{n}\n"),
        1 => "too,few\n".to_owned(),
        _ => format!("{n},S{},1,2,\"two\nlines\"\n", n % 7),
    };
    let text = format!("time,symbol,bid,ask,note\n{}", (2..9002).map(row).collect::<String>());
    let outcome = run_all_variants("--window 1 --slide 1 --skip-bad-rows", text.as_bytes());
    assert_eq!(outcome.rows().len(), 9000 - 6);
    assert!(
        outcome.said.contains("skipped    6 bad rows; the first: standard input, line 5998, column 1"),
        "{}",
        outcome.said
    );
}

#[test]
fn a_truncated_archive_is_an_error_after_its_whole_rows() {
    let packed = gzip(run("generate --quotes 5000", "").out.as_bytes());
    let outcome = run("run - --window 1 --slide 1", &packed[..packed.len() / 2]);
    outcome.fails_with("cannot read standard input");
    assert!((2000..3000).contains(&outcome.out.lines().count()));
}

#[test]
fn symbols_stay_text() {
    let outcome = run(
        "run - --window 1 --variant sequential",
        format!("{HEADER}1,NA,1,1\n1,007,1,1\n1,\"A,B\",1,1\n1,=1+1,1,1\n"),
    );
    let symbols: Vec<_> = outcome.out.lines().skip(1).map(|line| line.split(",0,").next().unwrap()).collect();
    assert_eq!(symbols, ["NA", "007", "\"A,B\"", "'=1+1"]);
}

#[test]
fn symbols_that_look_alike_are_kept_apart_with_a_note() {
    for other in ["ibm", "IBM.", "ＩＢＭ"] {
        let outcome = run("run - --window 1", format!("{HEADER}1,IBM,1,1\n1,{other},1,1\n"));
        assert!(
            outcome.rows().len() == 2 && outcome.said.contains(&format!("as \"IBM\" and \"{other}\" do")),
            "{}",
            outcome.said
        );
    }
}

#[test]
fn a_bad_row_is_located_and_all_before_it_is_written() {
    for ending in ["\n", "\r\n"] {
        let good: String = (0..500).map(|n| format!("{n},S{},1,2\n", n % 7)).collect();
        let text = format!("{HEADER}{good}\n7,A,1,2;5\n8,A,1,2\n").replace('\n', ending);
        for variant in VARIANTS {
            let outcome = run(&format!("run - --window 1 --slide 1 --variant {variant}"), &text);
            let expected =
                "error: standard input, line 503, column 4 (\"ask\"): \"2;5\" is not a number such as 1234.56\n";
            assert!(!outcome.succeeded && outcome.said.ends_with(expected), "{}", outcome.said);
            assert_eq!(outcome.out.lines().count(), 501);
        }
    }
}

#[test]
fn bad_input_names_its_cause() {
    let rows = |rows: &[u8]| [HEADER.as_bytes(), rows].concat();
    for (text, expected) in [
        (Vec::new(), "standard input is empty"),
        (b"when;symbol;bid;ask\n".to_vec(), "line 1: there is no `time` column in \"when,symbol,bid,ask\""),
        (b"time,symbol,price,size\n1,A,2,3".to_vec(), "give this file to --trades"),
        (b"PK\x03\x04".to_vec(), "is a zip archive"),
        (vec![b'x'; 3 << 20], "the first row is longer than 1 MiB"),
        (
            b"time,symbol,bid,Bid Price,ask\n".to_vec(),
            "columns 3 (\"bid\") and 4 (\"Bid Price\") could both be the bid",
        ),
        (rows(b"1,A,1,5,2,5"), "line 2: the row has 6 fields, but the header has 4: \"1,A,1,5,2,5\""),
        (rows(b"noon,A,1,2"), "line 2, column 1 (\"time\"): \"noon\" is not a time"),
        (rows(b"1,,1,2"), "is an empty symbol"),
        (rows(b"1,\x1b[2J,1,2"), "\"\\u{1b}[2J\" holds a control character"),
        (rows(b"1,\xe9,1,2"), "is not UTF-8"),
        (b"time,symbol,bid,ask,note\n1,A,1,2,\"x\n2,A,1,2,y\n".to_vec(), "line 2: a quote is opened and never closed"),
        (rows(&vec![b'1'; 3 << 20]), "line 2: the row is longer than 1 MiB"),
    ] {
        let outcome = run("run -", text);
        assert!(!outcome.succeeded && outcome.said.contains(expected), "{expected}: {}", outcome.said);
    }
}

#[test]
fn files_are_named_and_never_lost() {
    let folder = tempfile::tempdir().unwrap();
    let (quotes, in_folder) = (format!("{HEADER}1,A,1,2\n"), |args| finish(command(args).current_dir(&folder)));
    fs::write(folder.path().join("in.csv"), &quotes).unwrap();
    assert!(in_folder("run in.csv --window 1 --output out.csv").succeeded);
    assert!(in_folder("run in.csv --output ./in.csv").said.contains("would overwrite the input, in.csv"));
    assert!(in_folder("run missing.csv --output out.csv").said.contains("cannot open missing.csv"));
    assert!(in_folder("run in.csv --output nowhere/out.csv").said.contains("cannot create nowhere/out.csv"));
    assert_eq!(fs::read_to_string(folder.path().join("in.csv")).unwrap(), quotes);
    assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap().lines().count(), 2);
}

#[test]
fn a_row_is_written_while_the_input_is_still_open_and_a_closed_pipe_is_no_error() {
    let mut child = command("run - --window 1 --slide 1").stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    writeln!(input, "{HEADER}1,A,1,2").unwrap();
    let (sender, first_row) = mpsc::channel();
    thread::spawn(move || {
        let row = BufReader::new(output).lines().nth(1);
        sender.send(row)
    });
    let row = first_row.recv_timeout(Duration::from_secs(60)).expect("the row is held back");
    assert_eq!(row.unwrap().unwrap(), "A,0,1970-01-01T00:00:01Z,1,2,flat,,,1,2,1970-01-01T00:00:01Z");
    // Another test's child may hold the pipe open for a moment, so this writes until the command has gone.
    while writeln!(input, "2,A,1,2").is_ok() {}
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
