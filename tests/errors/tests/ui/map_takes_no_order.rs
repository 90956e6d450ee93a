#[repara::pipeline]
fn main() {
    #[map(unordered)]
    for n in 0..10 {
        println!("{n}");
    }
}
