#[repara::pipeline]
fn main() {
    let mut out = [0; 10];
    #[map]
    for n in 0..10 {
        out[n] = n;
    }
    println!("{out:?}");
}
