#[repara::pipeline]
fn run(mut random: u32, draw: fn(&mut u32) -> u32) {
    #[stream]
    for _ in 0..100 {
        #[farm]
        let half = draw(&mut random) / 2;
        println!("{half}");
    }
}

fn main() {}
