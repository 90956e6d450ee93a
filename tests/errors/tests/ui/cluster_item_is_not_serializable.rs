#[derive(Clone, Default)]
pub struct Local(u32);

#[repara::pipeline]
pub fn run() {
    #[stream]
    for n in 0..10u32 {
        let local = Local(n);
        #[farm(target(cluster))]
        let next = local.0 + 1;
        println!("{next}");
    }
}

fn main() {}
