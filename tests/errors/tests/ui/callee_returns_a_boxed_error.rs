#[repara::pipeline]
fn run(parse: fn(u32) -> Result<u32, Box<dyn std::error::Error>>) -> Result<(), Box<dyn std::error::Error>> {
    #[stream]
    for n in 0..10 {
        #[farm]
        parse(n)?;
    }
    Ok(())
}

fn main() {}
