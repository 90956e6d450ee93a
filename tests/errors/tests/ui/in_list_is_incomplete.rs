#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        let m = n + 1;
        #[kernel(in(n))]
        println!("{n} {m}");
    }
}
