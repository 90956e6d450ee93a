#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10 {
        #[kernel(caller)]
        #[farm]
        println!("{n}");
    }
}
