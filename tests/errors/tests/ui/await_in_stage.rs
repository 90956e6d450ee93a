#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        #[kernel]
        std::future::ready(n).await;
    }
}
