const LIMIT: u32 = 3;

#[repara::pipeline]
fn main() {
    let mut n = 0;
    #[stream]
    while n < LIMIT {
        const LIMIT: u32 = 5;
        n += LIMIT;
    }
}
