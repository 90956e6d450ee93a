#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[kernel(out(m))]
        let m = n + 1;
        println!("{m}");
    }
}
