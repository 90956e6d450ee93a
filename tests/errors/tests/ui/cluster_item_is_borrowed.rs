#[repara::pipeline]
pub fn run(text: &str) {
    #[stream]
    for line in text.lines() {
        #[farm(target(cluster))]
        let length = line.len();
        println!("{length}");
    }
}

fn main() {}
