struct Job {
    scale: u32,
    out: Vec<u32>,
}

impl Job {
    fn helper(&self, n: u32) -> u32 {
        n * self.scale
    }

    #[repara::pipeline]
    fn run(&mut self) {
        #[stream]
        for n in 0..10 {
            #[farm]
            let scaled = self.helper(n);
            self.out.push(scaled);
        }
    }
}

fn main() {}
