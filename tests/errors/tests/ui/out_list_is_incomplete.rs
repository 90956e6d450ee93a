#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[kernel(out(a))]
        let (a, b) = (n, n);
        #[kernel]
        println!("{a}{b}");
    }
}
