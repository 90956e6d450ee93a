#[repara::pipeline]
fn run(out: &mut Vec<usize>) {
    let mut text = String::new();
    #[stream]
    for n in 0..100 {
        #[farm]
        let length = {
            text.clear();
            text += &n.to_string();
            text.len()
        };
        out.push(length);
    }
}

fn main() {}
