#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[kernel(caller)]
        println!("{n}");
        #[kernel(caller)]
        println!("{n}");
    }
}
