#[repara::pipeline]
fn run() -> u32 {
    let mut level = 0;
    #[stream]
    for n in 0..100 {
        level += n;
        #[farm]
        let square = n * n;
        level = level.min(square);
    }
    level
}

fn main() {}
