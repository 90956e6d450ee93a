#[allow(unused_assignments)]
#[repara::pipeline]
fn main() {
    let mut line = String::new();
    macro_rules! width {
        () => {
            line.len()
        };
    }
    #[stream(line)]
    for n in 0..10u32 {
        line = n.to_string();
        #[kernel]
        println!("{}", width!());
    }
}
