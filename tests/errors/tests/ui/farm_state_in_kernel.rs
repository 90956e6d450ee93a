#[repara::pipeline]
fn main() {
    let name = "n";
    #[stream]
    for n in 0..10 {
        #[kernel(state(name))]
        #[farm]
        println!("{name}{n}");
    }
}
