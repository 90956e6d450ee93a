#[repara::pipeline]
fn main() {
    macro_rules! stop_if {
        ($test:expr) => {
            if $test {
                break;
            }
        };
    }
    #[map]
    for n in 0..10 {
        stop_if!(n == 5);
    }
}
