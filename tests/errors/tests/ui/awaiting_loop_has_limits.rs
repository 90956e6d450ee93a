#[repara::pipeline]
async fn flattens() {
    #[stream]
    for n in 0..10 {
        #[stream(flatten)]
        for _ in 0..n {
            #[farm]
            async {}.await;
        }
    }
}

#[repara::pipeline]
async fn maps() {
    #[map]
    for _ in 0..10 {
        async {}.await;
    }
}

#[repara::pipeline]
async fn polls(queue: std::sync::mpsc::Receiver<u32>) {
    #[stream]
    for _ in queue.try_iter() {
        #[farm]
        async {}.await;
    }
}

fn main() {}
