use crate::support::{VARIANTS, command, finish, run};
use std::io::{BufRead, BufReader, Write};
use std::{fs, process::Stdio, sync::mpsc, thread, time::Duration};

const HEADER: &str = "time,symbol,bid,ask\n";

#[test]
fn the_layout_of_a_file_does_not_matter() {
    for text in [
        "time,symbol,bid,ask\n1135693874.908,ZOOZ W,1.5,2\n",
        "\u{feff}\"ASK\", Bid ,note,Symbol,Time\r\n\r\n,,,,\r\n2, 1.5,\"a,\nb\",ZOOZ W,\"2005-12-27T09:31:14.908-05:00\"\r\n",
        "exchange,symbol,timestamp,local_timestamp,ask_price,bid_price\nx,ZOOZ W,1135693874908000,5,2,1.5",
        "#RIC,Date[G],Time[G],Type,Price,Bid Price,Ask Price\nB,27-DEC-2005,14:00:00.000,Trade,9,,\nZOOZ W,27-DEC-2005,14:31:14.908,Quote,,1.5,2\n",
    ] {
        assert_eq!(
            run("run - --window 1", text).rows(),
            [["ZOOZ W", "0", "2005-12-27T14:31:14.908Z", "1.5", "2", "flat"]]
        );
    }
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
fn a_bad_row_is_located_and_all_before_it_is_written() {
    for ending in ["\n", "\r\n"] {
        let good: String = (0..500).map(|n| format!("{n},S{},1,2\n", n % 7)).collect();
        let text = format!("{HEADER}{good}\n7,A,1,2;5\n8,A,1,2\n").replace('\n', ending);
        for variant in VARIANTS {
            let outcome = run(&format!("run - --window 1 --slide 1 --variant {variant}"), &text);
            let expected =
                "error: standard input, line 503, column 4 (\"ask\"): \"2;5\" is not a price: write it as in 1234.56\n";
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
        (b"time;symbol;bid;ask\n".to_vec(), "line 1: there is no `time` column in \"time;symbol;bid;ask\""),
        (
            b"time,symbol,bid,Bid Price,ask\n".to_vec(),
            "columns 3 (\"bid\") and 4 (\"Bid Price\") could both be the bid",
        ),
        (rows(b"1,A,1,5,2,5"), "line 2: the row has 6 fields, but the header has 4: \"1,A,1,5,2,5\""),
        (rows(b"noon,A,1,2"), "line 2, column 1 (\"time\"): \"noon\" is not a time"),
        (b"time,symbol,bid,ask,note\r1,A,1,2,x\r".to_vec(), "lines end in a carriage return alone"),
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
    assert!(in_folder("run out.csv --output nowhere/out.csv").said.contains("cannot create nowhere/out.csv"));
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
    assert_eq!(row.unwrap().unwrap(), "A,0,1970-01-01T00:00:01Z,1,2,flat");
    // Another test's child may hold the pipe open for a moment, so this writes until the command has gone.
    while writeln!(input, "2,A,1,2").is_ok() {}
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
