#[repara::pipeline]
fn main() {
    #[stream]
    #[map]
    for n in 0..10 {
        println!("{n}");
    }
}
