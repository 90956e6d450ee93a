#[repara::pipeline]
fn main() {
    let _ = async {
        #[stream]
        for n in 0..10 {
            println!("{n}");
        }
    };
}
