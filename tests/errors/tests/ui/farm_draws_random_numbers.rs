#[repara::pipeline]
fn run(mut random: u32, draw: fn(&mut u32) -> u32) {
    #[stream]
    for _ in 0..100 {
        #[farm]
        draw(&mut random);
    }
}

fn main() {}
