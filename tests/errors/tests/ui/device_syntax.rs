#[repara::device]
fn inexact(x: f64) -> f64 {
    x.sin()
}

#[repara::device]
fn power(x: f64) -> f64 {
    x.powi(2)
}

#[repara::device]
fn sum(all: &[f64]) -> f64 {
    all.iter().sum()
}

#[repara::device]
fn closure(x: u32) -> u32 {
    let twice = |n| 2 * n;
    twice(x)
}

#[repara::device]
fn asserts(x: u32) -> u32 {
    assert!(x > 0);
    x
}

#[repara::device]
fn borrows(mut x: u32) -> u32 {
    *&mut x += 1;
    x
}

#[repara::device]
fn recursive(x: u32) -> u32 {
    if x == 0 { 1 } else { recursive(x - 1) }
}

#[repara::device]
fn configured(x: u32) -> u32 {
    #[cfg(unix)]
    let x = x + 1;
    x
}

#[repara::device]
fn rest(x: [u32; 3]) -> u32 {
    let [first, ..] = x;
    first
}

#[repara::device]
fn generic<T>(x: T) -> T {
    x
}

fn main() {}
