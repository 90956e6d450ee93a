#[repara::pipeline]
fn run(mut balances: std::collections::HashMap<u32, i64>) {
    #[stream]
    for (from, to) in [(1, 2)] {
        #[farm(hash(from), state(balances))]
        {
            *balances.entry(from).or_default() -= 1;
            *balances.entry(to).or_default() += 1;
        }
    }
}

fn main() {}
