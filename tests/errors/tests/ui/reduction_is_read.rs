#[repara::pipeline]
fn main() {
    let mut total = 0;
    #[stream]
    for n in 0..10u32 {
        #[farm]
        #[reduce(total: +)]
        if total < 5 {
            total += n;
        }
    }
}
