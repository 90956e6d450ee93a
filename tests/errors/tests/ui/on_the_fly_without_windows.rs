#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[farm(on_the_fly(n))]
        println!("{n}");
    }
}
