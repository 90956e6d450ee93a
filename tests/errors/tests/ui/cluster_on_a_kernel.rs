#[repara::pipeline]
pub fn run() {
    #[stream]
    for n in 0..10u32 {
        #[kernel(target(cluster))]
        println!("{n}");
    }
}

fn main() {}
