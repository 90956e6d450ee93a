#[repara::pipeline]
fn run(items: &[u64], name: String) -> Result<(), String> {
    #[stream]
    for item in items {
        #[farm]
        let square = item.pow(2);
        if square > 100 {
            return Err(name + " is too large");
        }
    }
    Ok(())
}

fn main() {}
