use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

struct Statistics {
    hits: [AtomicU32; 2],
}

static FACTOR: OnceLock<usize> = OnceLock::new();
static STATISTICS: Statistics = Statistics { hits: [const { AtomicU32::new(0) }; 2] };

#[repara::pipeline]
pub fn run() {
    #[stream]
    for n in 0..10 {
        #[farm(target(cluster))]
        println!("{}", n * FACTOR.get().unwrap());
        #[farm(target(cluster))]
        {
            use std::sync::atomic::Ordering::Relaxed;
            STATISTICS.hits[n % 2].fetch_add(1, Relaxed);
        }
    }
}

fn main() {}
