#[repara::pipeline]
fn main() {
    let name = "n";
    #[stream]
    for n in 0..10 {
        #[farm(private(name, name))]
        println!("{name}{n}");
    }
}
