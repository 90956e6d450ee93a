#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        let sum = std::cell::Cell::new(0u32);
        #[stream(flatten)]
        for m in 0..n {
            #[kernel]
            sum.set(sum.get() + m);
        }
    }
}
