#[repara::pipeline]
fn run(mut reader: Reader) {
    #[stream]
    while let Some(record) = reader.next() {
        #[farm]
        drop(record.to_uppercase());
    }
}

struct Reader(String);

impl Reader {
    fn next(&mut self) -> Option<&str> {
        Some(&self.0)
    }
}

fn main() {}
