#[repara::pipeline]
fn main() -> anyhow::Result<()> {
    let mut found = false;
    #[stream]
    #[reduce(found: ||)]
    for word in ["7", "x"] {
        #[farm]
        {
            found = found || word.parse::<u32>()? == 7;
        }
    }
    Ok(())
}
