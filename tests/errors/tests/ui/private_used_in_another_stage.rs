#[repara::pipeline]
fn main() {
    let mut text = String::new();
    #[stream]
    for n in 0..10u32 {
        #[farm(private(text))]
        text.push(char::from_digit(n, 10).unwrap());
        println!("{text}");
    }
}
