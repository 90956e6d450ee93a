#[repara::pipeline]
fn main() {
    const STEP: u32 = 1;
    #[stream]
    for n in 0..10 {
        #[stream(flatten)]
        for m in 0..n + STEP {
            const STEP: u32 = 2;
            #[kernel]
            println!("{}", m + STEP);
        }
    }
}
