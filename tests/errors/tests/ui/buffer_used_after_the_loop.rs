#[repara::pipeline]
fn main() {
    let mut block = [0; 4];
    #[stream(block)]
    for n in 0..10u32 {
        block[0] = n;
        #[kernel]
        println!("{block:?}");
    }
    println!("{block:?}");
}
