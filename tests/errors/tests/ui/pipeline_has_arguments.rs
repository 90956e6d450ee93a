#[repara::pipeline(4)]
fn main() {}
