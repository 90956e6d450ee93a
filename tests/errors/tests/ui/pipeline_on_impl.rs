struct Job;

#[repara::pipeline]
impl Job {
    fn run(self) {}
}

fn main() {
    Job.run();
}
