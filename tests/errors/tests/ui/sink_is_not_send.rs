use std::io::Write;

#[repara::pipeline]
fn main() {
    let mut out = std::io::stdout().lock();
    #[stream]
    for n in 0..10u32 {
        #[farm]
        let square = n * n;
        writeln!(out, "{square}").unwrap();
    }
}
