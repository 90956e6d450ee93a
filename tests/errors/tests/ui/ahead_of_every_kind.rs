#[repara::pipeline]
fn by_method(random: &mut Random) -> Option<u32> {
    #[stream]
    for _ in 0..100 {
        let n = random.draw();
        #[farm]
        n.checked_sub(9)?;
    }
    None
}

#[repara::pipeline]
fn through_a_borrow(random: &mut Random) {
    let mut draws = std::iter::repeat_with(|| random.draw());
    #[stream]
    while let Some(n) = draws.next() {
        #[farm]
        if n == 9 {
            return;
        }
    }
}

#[repara::pipeline]
fn by_the_header(mut items: std::ops::Range<u32>) -> Option<u32> {
    #[stream]
    for n in items.by_ref().take(50) {
        #[farm]
        if n == 9 {
            break;
        }
    }
    items.next()
}

#[repara::pipeline]
fn through_its_items(values: &mut [u32]) -> Option<()> {
    #[stream]
    for value in values.iter_mut() {
        #[farm]
        {
            *value = value.checked_mul(2)?;
        }
    }
    None
}

#[repara::pipeline]
fn from_a_channel(jobs: &std::sync::mpsc::Receiver<u32>) {
    #[stream]
    for n in jobs {
        #[farm]
        if n == 9 {
            break;
        }
    }
}

#[repara::pipeline]
fn in_an_enclosing_loop(jobs: std::sync::mpsc::Receiver<u32>) {
    'all: loop {
        #[stream]
        while let Ok(n) = jobs.recv() {
            #[farm]
            if n == 9 {
                continue 'all;
            }
        }
    }
}

struct Random(u32);

impl Random {
    fn draw(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

fn main() {}
