#[repara::pipeline]
fn main() {
    let mut total = 0;
    #[stream]
    for n in 0..10u32 {
        #[farm(2, route(|_| [0, 1]))]
        #[reduce(total: +)]
        {
            total += n;
        }
    }
    println!("{total}");
}
