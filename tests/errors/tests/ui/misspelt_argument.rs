#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[farm(2, round_robbin)]
        println!("{n}");
    }
}
