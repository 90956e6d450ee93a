#[repara::pipeline]
fn main() {
    let mut counts = std::collections::HashMap::<u32, u32>::new();
    #[stream]
    for n in 0..10u32 {
        #[farm(hash(n), state(counts))]
        {
            counts.insert(n, n);
            println!("{}", counts.len());
        }
    }
}
