#[repara::pipeline]
fn run(words: &[&str]) -> Result<Vec<u64>, Box<dyn std::error::Error>> {
    words.iter().map(#[farm] |word| Ok(word.parse::<u64>()?)).collect()
}

fn main() {}
