#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[farm(hash(n, n))]
        println!("{n}");
    }
}
