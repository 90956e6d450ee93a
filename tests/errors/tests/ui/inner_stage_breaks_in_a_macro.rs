#[repara::pipeline]
fn main() {
    macro_rules! stop_if {
        ($test:expr) => {
            if $test {
                break;
            }
        };
    }
    #[stream]
    for n in 0..10 {
        #[stream(flatten)]
        for m in 0..n {
            #[kernel]
            stop_if!(m == 5);
        }
    }
}
