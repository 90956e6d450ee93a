#[repara::pipeline]
fn main() {
    let mut sum = 0;
    #[map]
    #[reduce(sum: -)]
    for n in 0..10 {
        sum -= n;
    }
    println!("{sum}");
}
