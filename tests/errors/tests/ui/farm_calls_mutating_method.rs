#[repara::pipeline]
fn main() {
    let mut out = Vec::new();
    #[stream]
    for n in 0..10u32 {
        #[farm]
        out.push(n);
    }
}
