#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[cfg(all())]
        let n = n + 1;
        #[kernel]
        println!("{n}");
    }
}
