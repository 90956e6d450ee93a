#[repara::device]
fn twice(n: u32) -> u32 {
    2 * n
}

fn plain(n: u32) -> u32 {
    n
}

#[repara::pipeline]
fn more_than_a_call(all: &mut [u32]) {
    #[map(target(gpu))]
    for n in all {
        *n = twice(*n) + 1;
    }
}

#[repara::pipeline]
fn two_statements(all: &mut [u32]) {
    #[map(target(gpu))]
    for n in all {
        let next = *n + 1;
        *n = twice(next);
    }
}

#[repara::pipeline]
fn routed(all: &mut Vec<u32>) {
    #[stream]
    for n in 0..9 {
        #[farm(hash(n), target(gpu))]
        all.push(twice(n));
    }
}

#[repara::pipeline]
fn chained() -> u32 {
    (0..9).map(#[farm(target(gpu))] twice).sum()
}

#[repara::pipeline]
async fn awaits() {
    #[stream]
    for n in 0..9 {
        #[farm(target(gpu))]
        let doubled = twice(n);
        std::future::ready(doubled).await;
    }
}

#[repara::pipeline]
fn not_for_a_device(all: &mut [u32]) {
    #[map(target(gpu))]
    for n in all {
        *n = plain(*n);
    }
}

fn main() {}
