#[repara::pipeline]
fn main() -> anyhow::Result<()> {
    let mut total = 0;
    #[stream]
    for n in 0..10u32 {
        #[farm]
        #[reduce(total: +)]
        {
            anyhow::ensure!(n < 5, "stopped at {}", total);
            total += n;
        }
    }
    Ok(())
}
