#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[farm(route(|_| n > 5))]
        println!("{n}");
    }
}
