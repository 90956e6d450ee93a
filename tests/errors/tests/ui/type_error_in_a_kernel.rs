#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[kernel]
        let text: String = n;
        println!("{text}");
    }
}
