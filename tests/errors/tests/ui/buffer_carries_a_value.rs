#[repara::pipeline]
fn continued(mut input: &[u8], out: &mut Vec<usize>) {
    let mut line = String::new();
    #[stream(line)]
    while input.read_line(&mut line).unwrap() > 0 {
        if line.ends_with("\\\n") {
            continue;
        }
        #[farm]
        let length = line.len();
        out.push(length);
        line.clear();
    }
}

#[repara::pipeline]
fn into_the_next_run(files: Vec<&[u8]>) {
    let mut line = String::new();
    for mut input in files {
        #[stream(line)]
        while input.read_line(&mut line).unwrap() > 0 {
            #[farm]
            if line.starts_with("END") {
                break;
            }
            line.clear();
        }
    }
}

#[repara::pipeline]
fn in_one_element(out: &mut Vec<u32>) {
    let mut recent = [0; 4];
    #[stream(recent)]
    for n in 0..100 {
        recent[n % 4] = n as u32;
        #[farm]
        let sum = recent.iter().sum();
        out.push(sum);
    }
}

use std::io::BufRead;

fn main() {}
