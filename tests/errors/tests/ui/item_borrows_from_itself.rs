#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        let line = n.to_string();
        let trimmed = line.trim();
        #[kernel]
        println!("{trimmed}");
    }
}
