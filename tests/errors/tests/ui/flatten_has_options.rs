#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[stream(flatten, name = "inner")]
        for m in 0..n {
            #[kernel]
            println!("{m}");
        }
    }
}
