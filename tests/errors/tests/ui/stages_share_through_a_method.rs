#[repara::pipeline]
fn run(mut seen: std::collections::BTreeSet<u32>) {
    #[stream]
    for n in 0..10 {
        let is_new = !seen.contains(&n);
        #[kernel]
        seen.retain(|&other| is_new || other != n);
    }
}

fn main() {}
