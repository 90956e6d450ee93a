#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[farm(hash(n), state(&counts))]
        println!("{n}");
    }
}
