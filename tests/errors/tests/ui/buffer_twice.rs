#[repara::pipeline]
fn main() {
    let line = String::new();
    #[stream(line, line)]
    for _ in 0..10 {
        println!("{line}");
    }
}
