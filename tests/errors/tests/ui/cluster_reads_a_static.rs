static FACTOR: std::sync::OnceLock<u32> = std::sync::OnceLock::new();

#[repara::pipeline]
pub fn run() {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        println!("{}", n * FACTOR.get().unwrap());
    }
}

fn main() {}
