#[repara::pipeline]
fn main() {
    #[stream]
    'outer: for n in 0..10 {
        #[stream(flatten)]
        for m in 0..n {
            #[kernel]
            if m == 5 {
                continue 'outer;
            }
        }
    }
}
