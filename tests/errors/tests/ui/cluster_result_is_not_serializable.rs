#[derive(Clone, Default)]
pub struct Local(u32);

#[repara::pipeline]
pub fn run() {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        let local = Local(n);
        println!("{}", local.0);
    }
}

fn main() {}
