#[repara::pipeline]
fn main() {
    let mut out = vec![1; 10];
    #[stream]
    for n in 0..10 {
        #[farm]
        out.swap(0, n);
    }
}
