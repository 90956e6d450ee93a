#[repara::pipeline]
fn main() {
    let mut sum = 0;
    #[stream]
    for n in 0..10 {
        #[reduce(sum: +)]
        sum += n;
    }
    println!("{sum}");
}
