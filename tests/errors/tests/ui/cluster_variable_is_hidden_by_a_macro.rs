#[repara::pipeline]
pub fn run(factor: u32) {
    macro_rules! scaled {
        ($n:expr) => { $n * factor };
    }
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        println!("{}", scaled!(n));
    }
}

fn main() {}
