#[repara::pipeline]
fn main() {
    let mut windows = repara::window::Windows::count(3, 1);
    #[stream]
    for n in 0..10u32 {
        #[farm(on_the_fly(0), state(windows))]
        if n > 2 {
            windows.push(0, n);
        }
    }
}
