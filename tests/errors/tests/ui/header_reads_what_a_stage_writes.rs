struct Connection(Vec<u64>);

impl Connection {
    async fn receive(&mut self) -> Option<u64> {
        self.0.pop()
    }

    async fn send(&mut self, answer: u64) {
        self.0.push(answer);
    }
}

#[repara::pipeline]
async fn serve(mut connection: Connection) {
    #[stream]
    while let Some(request) = connection.receive().await {
        #[farm]
        let answer = request.pow(2);
        connection.send(answer).await;
    }
}

fn main() {}
