#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[farm(2)]
        #[farm(unordered)]
        println!("{n}");
    }
}
