#[repara::pipeline]
fn run(names: &std::sync::Mutex<Vec<String>>) {
    #[stream]
    for n in 0..10 {
        let guard = names.lock().unwrap();
        let name = guard[n].clone();
        #[farm]
        drop(name.to_uppercase());
    }
}

fn main() {}
