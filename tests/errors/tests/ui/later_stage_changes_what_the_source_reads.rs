#[repara::pipeline]
fn main() {
    let mut done = false;
    #[stream]
    while !done {
        #[kernel]
        {
            done = true;
        }
    }
}
