//! Finds where two runs of a program first differ.

use crate::process::{Ending, Run, printable};
use anyhow::Result;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

/// So many bytes of a line are shown on each side of the first that differs.
const CONTEXT: usize = 50;

/// A sentence on how the second run differs from the first, and the lines that show it. Each run comes with its name.
pub fn between(first: (&str, &Run), second: (&str, &Run)) -> Result<Option<String>> {
    let (width, ending) = (first.0.len().max(second.0.len()) + 1, second.1.ending);
    let beside = |one: String, other: String| {
        format!("\n    {:width$} {one}\n    {:width$} {other}", format!("{}:", first.0), format!("{}:", second.0))
    };
    if let Ending::Blocked | Ending::Endless = ending {
        let [plain, killed] = [first.1, second.1].map(|run| run.time.as_secs_f64());
        let times = beside(format!("ended after {plain:.2} s"), format!("was killed after {killed:.0} s"));
        return Ok(Some(format!("the program {ending}{times}")));
    }
    if ending != first.1.ending {
        let endings = beside(first.1.ending.to_string(), ending.to_string());
        return Ok(Some(format!("the exit status differs{endings}{}", second.1.last_words()?)));
    }
    let found = first_different_line(&first.1.stdout, &second.1.stdout)?;
    Ok(found.map(|(number, [one, other])| format!("standard output differs at line {number}{}", beside(one, other))))
}

/// Its number, and an excerpt of it from each file.
fn first_different_line(mut one: &File, mut other: &File) -> Result<Option<(u64, [String; 2])>> {
    one.rewind()?;
    other.rewind()?;
    let (mut readers, mut lines) = ([one, other].map(BufReader::new), [Vec::new(), Vec::new()]);
    for number in 1.. {
        for (reader, line) in readers.iter_mut().zip(&mut lines) {
            line.clear();
            reader.read_until(b'\n', line)?;
        }
        if lines[0] != lines[1] {
            let alike = lines[0].iter().zip(&lines[1]).take_while(|(one, other)| one == other).count();
            return Ok(Some((number, lines.map(|line| excerpt(&line, alike)))));
        } else if lines[0].is_empty() {
            break;
        }
    }
    Ok(None)
}

fn excerpt(line: &[u8], around: usize) -> String {
    if line.is_empty() {
        return "(the output has ended)".to_owned();
    }
    let (start, end) = (around.saturating_sub(CONTEXT), line.len().min(around + CONTEXT));
    let text = String::from_utf8_lossy(&line[start..end]);
    let after = match text.ends_with('\n') {
        true => "",
        false if end < line.len() => "..",
        false => " (with no line break)",
    };
    format!("{}{}{after}", if start > 0 { ".." } else { "" }, printable(text.trim_end_matches('\n')))
}
