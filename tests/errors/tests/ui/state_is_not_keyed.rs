#[repara::pipeline]
fn main() {
    let mut list = Vec::new();
    #[stream]
    for n in 0..10u32 {
        #[farm(hash(n), state(list))]
        list.push(n);
    }
}
