#[repara::pipeline]
pub fn run(total: &std::sync::Mutex<Vec<u32>>) {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        total.lock().unwrap().push(n);
    }
}

fn main() {}
