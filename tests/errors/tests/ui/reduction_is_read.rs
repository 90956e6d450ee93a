#[repara::pipeline]
fn main() {
    let mut total = 0;
    #[stream]
    for n in 0..10u32 {
        #[farm]
        #[reduce(total: +)]
        let before = {
            total += n;
            total - n
        };
        println!("{before}");
    }
}
