//! A test builds this with `panic = "abort"`, under which an item can't be unwound.

#[repara::pipeline]
fn main() {
    #[stream(on = caller)]
    for n in 0..3000u64 {
        #[farm(2)]
        let value = if n >= 2000 { std::process::exit(2) } else { n * n };
        println!("{value}");
    }
}
