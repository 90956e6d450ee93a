#[derive(Clone, Default)]
pub struct Local(u32);

#[repara::pipeline]
pub fn run(local: &Local) {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        println!("{}", local.clone().0 + n);
    }
}

fn main() {}
