#[repara::pipeline]
fn main() -> anyhow::Result<()> {
    let mut found = false;
    #[stream]
    for word in ["7", "x"] {
        #[farm]
        #[reduce(found: ||)]
        {
            found = found || word.parse::<u32>()? == 7;
        }
    }
    Ok(())
}
