#[repara::pipeline]
fn main() {
    #[stream]
    let n = 1;
    println!("{n}");
}
