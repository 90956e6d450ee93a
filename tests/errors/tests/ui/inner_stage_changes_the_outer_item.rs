#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        let mut sum = 0;
        #[stream(flatten)]
        for m in 0..n {
            #[kernel]
            sum += m;
            println!("{sum}");
        }
    }
}
