#[repara::pipeline]
fn run() -> u32 {
    let mut tried = 0;
    #[stream]
    for n in 0..100 {
        tried += 1;
        #[farm]
        let is_found = n == 50;
        if is_found {
            break;
        }
    }
    tried
}

fn main() {}
