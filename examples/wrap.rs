//! A Unix filter: wraps each line of standard input to 60 columns, with lines as even as they can be.
//!
//! `cargo run --release --example wrap < paragraphs.txt | less`

use std::io::{self, BufRead, BufWriter, Write};

const WIDTH: usize = 60;

/// Chooses the breaks with the least sum of squared gaps, the last line aside.
fn wrap(paragraph: &str) -> String {
    let words = Vec::from_iter(paragraph.split_whitespace());
    // For the text from each word on: its least cost, and where its first line then ends.
    let mut best = vec![(0, words.len()); words.len() + 1];
    for start in (0..words.len()).rev() {
        let mut columns = 0;
        let lines = (start + 1..=words.len()).map_while(|end| {
            columns += words[end - 1].chars().count() + 1;
            let gap = if end == words.len() { 0 } else { (WIDTH + 1).saturating_sub(columns) };
            (columns <= WIDTH + 1 || end == start + 1).then(|| (gap * gap + best[end].0, end))
        });
        best[start] = lines.min().expect("a word alone is a line");
    }
    let starts = std::iter::successors(Some(0), |&start| Some(best[start].1).filter(|&end| end < words.len()));
    Vec::from_iter(starts.map(|start| words[start..best[start].1].join(" "))).join("\n")
}

/// Neither lock is `Send`, so both ends stay on the calling thread.
#[repara::pipeline]
fn filter(input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    #[stream(on = caller)]
    for line in input.lines() {
        let line = line?;
        #[farm]
        let wrapped = wrap(&line);
        writeln!(output, "{wrapped}")?;
    }
    output.flush()
}

fn main() -> io::Result<()> {
    match filter(io::stdin().lock(), BufWriter::new(io::stdout().lock())) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

#[test]
fn lines_are_even_and_in_order() {
    let [long, middle, short] = [30, 29, 10].map(|letters| "x".repeat(letters));
    let text = format!("{middle} {short} {short} {long} {long} end\n\n{long}{long}{long} two\n");
    let expected = format!("{middle} {short}\n{short} {long}\n{long} end\n\n{long}{long}{long}\ntwo\n");
    let mut output = Vec::new();
    filter(text.repeat(500).as_bytes(), &mut output).unwrap();
    assert_eq!(String::from_utf8(output).unwrap(), expected.repeat(500));
}
