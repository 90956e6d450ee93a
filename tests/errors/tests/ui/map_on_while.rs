#[repara::pipeline]
fn main() {
    let mut n = 0;
    #[map]
    while n < 10 {
        n += 1;
    }
}
