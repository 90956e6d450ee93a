#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        let shared = std::rc::Rc::new(n);
        #[kernel]
        println!("{shared}");
    }
}
