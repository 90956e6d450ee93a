fn work(n: u64) -> u64 {
    n
}

#[repara::pipeline]
async fn run() {
    for value in (0..9).map(#[farm] work) {
        std::future::ready(value).await;
    }
}

fn main() {}
