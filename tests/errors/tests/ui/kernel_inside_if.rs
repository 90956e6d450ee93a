#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        if n > 0 {
            #[kernel]
            println!("{n}");
        }
    }
}
