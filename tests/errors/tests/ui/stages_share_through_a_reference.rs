struct Job {
    out: Box<dyn std::io::Write>,
}

impl Job {
    #[repara::pipeline]
    fn copy(&mut self) {
        #[stream(on = caller)]
        for n in 0..9u8 {
            std::io::copy(&mut &[n][..], &mut self.out).unwrap();
            #[farm]
            let square = n * n;
            std::io::copy(&mut &[square][..], &mut self.out).unwrap();
        }
    }
}

fn main() {}
