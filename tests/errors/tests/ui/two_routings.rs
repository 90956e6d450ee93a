#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[farm(round_robin, hash(n))]
        println!("{n}");
    }
}
