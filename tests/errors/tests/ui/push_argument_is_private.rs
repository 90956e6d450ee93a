#[repara::pipeline]
fn main() {
    let (mut windows, bias) = (repara::window::Windows::count(2, 1), 1);
    #[stream]
    for n in 0..10u32 {
        #[farm(on_the_fly(n), state(windows), private(bias))]
        windows.push(n, n + bias);
    }
}
