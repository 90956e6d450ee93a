use repara::device;

trait Own: Sized {
    fn abs(&self) -> f64 {
        7.0
    }
    fn len(&self) -> usize {
        7
    }
    fn iter(&self) -> &[u8] {
        &[7]
    }
}

impl Own for f64 {}
impl Own for [u8; 2] {}

trait OfReference: Sized {
    fn min(self, _: u32) -> u32 {
        7
    }
    fn sqrt(&self) -> f32 {
        7.0
    }
    fn rev(self) -> &'static [u8] {
        &[7]
    }
}

impl OfReference for &f32 {}
impl OfReference for &[u8] {}

mod i8 {
    pub fn signum(_: i8) -> i8 {
        7
    }
}

#[device]
fn standard(x: &f64, pair: [u8; 2], bytes: &[u8]) -> (f64, usize) {
    ((*x).abs(), bytes.len() + pair.is_empty() as usize)
}

#[device]
fn on_references(x: &f64, y: &f32) -> (f64, f32, u32) {
    (x.abs(), y.sqrt(), y.min(1))
}

#[device]
fn on_an_array(pair: [u8; 2]) -> usize {
    for _ in pair.iter() {}
    pair.len()
}

#[device]
fn as_an_adaptor(bytes: &[u8]) {
    for _ in bytes.rev() {}
}

#[device]
fn by_a_path(n: i8) -> i8 {
    i8::signum(n)
}

#[device]
fn in_the_other_order(mut sums: [u8; 2], mut at: usize) -> [u8; 2] {
    sums[at] += &{
        at += 1;
        1
    };
    sums
}

#[device]
fn generic() -> usize {
    size_of::<u64>()
}

#[device]
fn variant(n: u8) {
    let _ = Some(n);
}

#[repara::pipeline]
fn index_before_a_method(rows: &mut [Vec<i8>]) {
    #[map(target(gpu))]
    for n in 0..3 {
        rows[n as usize].push(by_a_path(n));
    }
}

fn main() {}
