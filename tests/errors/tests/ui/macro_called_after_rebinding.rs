#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        macro_rules! show {
            () => {
                println!("{n}")
            };
        }
        let n = n + 1;
        #[kernel]
        show!();
        println!("{n}");
    }
}
