#[repara::pipeline]
fn main() {
    let mut seen = std::collections::HashSet::new();
    #[stream]
    for n in 0..10u32 {
        #[farm(hash(n), state(seen))]
        if seen.insert(n) {
            println!("{:?}", seen);
        }
    }
}
