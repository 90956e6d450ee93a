#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[kernel(name = "print")]
        println!("{n}");
        #[kernel(name = "print")]
        println!("{n}");
    }
}
