#[repara::pipeline]
fn main() {
    let mut last = 0;
    #[stream]
    for n in 0..10u32 {
        #[farm(private(last))]
        {
            last = n;
        }
    }
    println!("{last}");
}
