#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[farm]
        #[stream(flatten)]
        for m in 0..n {
            println!("{m}");
        }
    }
}
