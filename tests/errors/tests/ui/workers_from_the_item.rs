#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[farm(n as usize)]
        println!("{n}");
    }
}
