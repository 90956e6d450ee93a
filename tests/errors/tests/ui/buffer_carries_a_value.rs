use std::io::BufRead;

#[repara::pipeline]
fn skips_the_clear(mut input: &[u8], out: &mut Vec<usize>) {
    let mut line = String::new();
    #[stream(line)]
    while input.read_line(&mut line).unwrap() > 0 {
        #[farm]
        if line.ends_with("\\\n") {
            continue;
        }
        out.push(line.len());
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

#[derive(Clone)]
struct Recent(Vec<u32>);

impl Recent {
    fn clear(&mut self) {
        self.0.truncate(1);
    }
}

#[repara::pipeline]
fn only_named_as_a_refill(mut recent: Recent, out: &mut Vec<usize>) {
    #[stream(recent)]
    for n in 0..100 {
        recent.clear();
        #[farm]
        recent.0.push(n);
        out.push(recent.0.len());
    }
}

fn main() {}
