#[repara::pipeline]
fn main() {
    let mut line = String::new();
    #[stream]
    while std::io::stdin().read_line(&mut line).is_ok() {
        #[kernel]
        println!("{line}");
    }
}
