#[repara::pipeline]
fn run() {
    #[stream]
    for n in 0..10 {
        (0..n).for_each(|part| {
            #[farm]
            drop(part.to_string());
        });
    }
}

fn main() {}
