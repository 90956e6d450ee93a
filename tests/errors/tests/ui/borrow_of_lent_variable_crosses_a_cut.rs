#[repara::pipeline]
fn main() {
    let mut names = Vec::new();
    #[stream]
    for n in 0..10 {
        names.push(n.to_string());
        let last = names.last().unwrap();
        #[kernel]
        println!("{last}");
    }
}
