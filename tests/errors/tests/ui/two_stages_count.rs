#[repara::pipeline]
fn run() -> u32 {
    let mut skipped = 0;
    #[stream]
    for n in 0..100 {
        skipped += n % 2;
        #[farm]
        let square = n * n;
        skipped += square % 3;
    }
    skipped
}

fn main() {}
