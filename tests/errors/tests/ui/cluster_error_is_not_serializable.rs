#[repara::pipeline]
pub fn run() -> Result<(), std::num::ParseIntError> {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(cluster))]
        n.to_string().parse::<u8>()?;
    }
    Ok(())
}

fn main() {}
