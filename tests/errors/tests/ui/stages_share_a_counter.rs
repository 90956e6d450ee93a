#[repara::pipeline]
fn main() {
    let mut line = 0;
    #[stream]
    for n in 0..10u32 {
        line += 1;
        #[kernel]
        println!("{line}: {n}");
    }
}
