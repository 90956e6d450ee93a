#[repara::pipeline]
fn main() {
    let last = std::cell::Cell::new(0);
    #[stream]
    for n in 0..10u32 {
        #[farm]
        last.set(n);
    }
}
