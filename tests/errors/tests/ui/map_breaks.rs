#[repara::pipeline]
fn main() {
    #[map]
    for n in 0..10 {
        if n == 5 {
            break;
        }
    }
}
