//! The command, run as a user runs it.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{Seek, Write};
use std::process::Command;

/// The exit status, the rankings, and the summary.
fn run(args: &str, input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_trending-example"));
    let output = command.args(format!("--deadline 1h {args}").split_whitespace()).stdin(file).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// Counts each window afresh, from each post's second and text.
fn brute_force(posts: &[(i64, String)], window: i64, slide: i64) -> String {
    // Beside letters and digits, a hashtag may hold `_`, joiners and variation selectors, and Thai and Arabic vowel marks.
    let is_word = |c: char| {
        c.is_alphanumeric() || "_\u{200c}\u{200d}\u{fe0f}\u{307}".contains(c) || ('\u{e47}'..='\u{e4e}').contains(&c)
    };
    let tags = |text: &str| -> Vec<String> {
        text.split('#').skip(1).map(|rest| rest.split(|c| !is_word(c)).next().unwrap().to_lowercase()).collect()
    };
    let uses: Vec<_> = posts
        .iter()
        .flat_map(|(time, text)| tags(text).into_iter().filter(|tag| !tag.is_empty()).map(move |tag| (*time, tag)))
        .collect();
    let (mut rows, times) = ("end,rank,hashtag,count\n".to_owned(), posts.iter().map(|post| post.0));
    for start in (times.clone().min().unwrap() - window..=times.max().unwrap()).filter(|start| start % slide == 0) {
        let mut counts = BTreeMap::new();
        uses.iter()
            .filter(|(time, _)| (start..start + window).contains(time))
            .for_each(|(_, tag)| *counts.entry(tag).or_insert(0) += 1);
        let mut ranked = Vec::from_iter(counts);
        ranked.sort_by_key(|&(_, count)| -count);
        for ((tag, count), rank) in ranked.into_iter().zip(1..=10) {
            writeln!(rows, "{},{rank},#{tag},{count}", jiff::Timestamp::from_second(start + window).unwrap()).unwrap();
        }
    }
    rows
}

#[test]
fn rankings_are_those_of_brute_force_within_the_lateness() {
    let (mut random, mut clock) = (fastrand::Rng::with_seed(1), 1_000_000);
    let post = |nth: u32| {
        clock += i64::from(random.u32(..10) == 0) + if nth == 2000 { 500 } else { 0 };
        (
            clock - random.i64(0..3),
            (0..random.u32(..4))
                .map(|_| format!("so #{}{}! ", ["É", "é"][random.usize(..2)], random.u32(..25)))
                .collect(),
        )
    };
    let posts: Vec<(i64, String)> = (0..3000).map(post).collect();
    let lines: String =
        posts.iter().map(|(time, text)| format!("{{\"time\": {time}, \"text\": \"{text}\"}}\n")).collect();
    for (window, slide) in [(60, 10), (7, 7), (10, 3), (2, 5)] {
        let (status, rows, said) = run(&format!("- --window {window}s --slide {slide}s --lateness 2s"), &lines);
        assert!(
            status == 0 && rows == brute_force(&posts, window, slide) && !said.contains("closed"),
            "{window} by {slide}: {said}"
        );
    }
    assert!(run("-", &lines).2.contains("hashtags came after a window of theirs had closed"));
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn real_posts_give_the_rankings_of_brute_force() {
    let file = format!(
        "{}/messages/mayweather-mcgregor.csv",
        std::env::var("REPARA_DATA").expect("set REPARA_DATA to the folder of real data")
    );
    let post = |row: csv::StringRecord| {
        (format!("{}Z", &row[0]).parse::<jiff::Timestamp>().unwrap().as_second(), row[1].to_owned())
    };
    let posts: Vec<_> = csv::ReaderBuilder::new()
        .terminator(csv::Terminator::Any(b'\n'))
        .from_path(&file)
        .unwrap()
        .records()
        .map(|row| post(row.unwrap()))
        .collect();
    for (window, slide) in [(60, 10), (1800, 60), (86_400, 86_400)] {
        let (_, rows, said) = run(&format!("{file} --window {window}s --slide {slide}s"), "");
        assert!(said.starts_with("12118 posts with 14495 hashtags"), "{said}");
        assert_eq!(rows, brute_force(&posts, window, slide));
        assert!(
            window < 86_400
                || rows.contains(",1,#mayweathervmcgregor,4593\n") && rows.contains(",3,#mayweather,1966\n"),
            "{rows}"
        );
    }
}

#[test]
fn the_form_of_a_file_does_not_matter() {
    let utf16 = "\u{feff}time\ttext\n1503792334000\t#a #A".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "created_at,text\n2017-08-27 00:05:34,\"#a, \"\"b\"\"\n\n#A\"\n",
        "\u{feff}My posts\r\n\r\nText;Date;Time\r\n;;\r\n5\" #a #a;2017-08-27;00:05:34\r\n",
        "\n{\"created_at\": \"Sun Aug 27 02:05:34 +0200 2017\", \"text\": \"#a…\", \"full_text\": \"#a #a\"}",
        "tweet_created,text\n2017-08-26 16:05:34 -0800,#a #a",
        "created_at,text\n2017-08-27 00:05:34 UTC,#a… and #a",
        "time,text\n2017-08-27 02:05:34.5 +02:00,RT @x: #a #a #b…",
        "time,text,truncated\n1503792334,#a #a #b… https://example.org/1,True",
        "time,text,extended_tweet.full_text\n1503792334,#b…,#a\n1503792334,#a,",
        r##"{"time": 1503792334, "text": "#a #b…", "truncated": true, "extended_tweet": {"full_text": "#a #a"}}"##,
        r##"{"time": 1503792334, "text": "RT #a #b…", "retweeted_status": {"text": "#a #a"}}"##,
        r##"{"time": 1503792334, "text": "#a", "full_text": null, "note_tweet": {"text": "#a #a"}}"##,
        "{\"timestamp\": 1503792334.5, \"body\": \"#a#a\"}\r\n",
    ];
    for text in texts.map(Vec::from).into_iter().chain([utf16]) {
        assert_eq!(
            run("- --window 1s --slide 1s", &text).1,
            "end,rank,hashtag,count\n2017-08-27T00:05:35Z,1,#a,2\n",
            "{}",
            text.escape_ascii()
        );
    }
}

#[test]
fn bad_input_names_its_cause_and_its_place() {
    for (text, expected) in [
        ("", "standard input: expected JSON Lines, or CSV"),
        ("time,text\n1,\"a\nb\"\n01/02/2024 10:00,c", "standard input: line 4: \"01/02/2024 10:00\" is not a time"),
        ("time,text,id\r1,#a,2\r", "lines end in a carriage return alone"),
        ("t\0i\0m\0e\0,\0t\0e\0x\0t\0\n\0", "line 1: the text is not UTF-8"),
        ("time,text\n46037.6042824074,#a", "line 2: as a count since 1970, 46037.6042824074 is before 1978"),
        ("{\"time\": 20170827, \"text\": \"\"}", "20170827 is before 1978"),
        ("time,text\n1,a,b", "line 2: the row has 3 fields"),
        ("time,text\n1,\"a\n2,b\n", "line 2: a quote is opened and never closed"),
        ("{\"time\": 1, \"text\": \"\"}\n{\"time\": 2}", "line 2: there is no `text`"),
        ("{\"time\": 1,", "line 1: it is not one JSON object"),
        (&"x".repeat(2 << 20), "line 1: the post is longer than 1 MiB"),
    ] {
        let (status, _, said) = run("-", text);
        assert!(status == 1 && said.contains(expected), "{expected}: {said}");
    }
}

#[test]
fn a_rate_changes_no_result_and_a_miss_shows_in_the_status() {
    let args = "--posts 2000 --window 100ms --slide 50ms";
    let (paced, unpaced) = (run(&format!("{args} --rate 100000"), ""), run(args, ""));
    assert!(paced.0 == 0 && paced.1 == unpaced.1 && paced.1.lines().count() == 1 + 5 * 10, "{paced:?}");
    let missed = Command::new(env!("CARGO_BIN_EXE_trending-example"))
        .args(["--posts", "10", "--deadline", "1ns"])
        .output()
        .unwrap();
    assert_eq!(missed.status.code(), Some(3));
}
