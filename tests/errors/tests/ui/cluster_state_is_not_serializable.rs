#[derive(Clone, Default)]
pub struct Local(u32);

#[repara::pipeline]
pub fn run() {
    let mut locals = std::collections::HashMap::<u32, Local>::new();
    #[stream]
    for n in 0..10u32 {
        #[farm(hash(n), state(locals), target(cluster))]
        locals.insert(n, Local(n));
    }
}

fn main() {}
