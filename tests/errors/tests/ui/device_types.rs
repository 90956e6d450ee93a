fn plain(x: u32) -> u32 {
    x
}

#[repara::device]
fn wide(x: u64) -> u64 {
    (x as u128 * 3 >> 64) as u64
}

#[repara::device]
fn text(name: &str) -> usize {
    name.len()
}

#[repara::device]
fn optional(x: u32) -> Option<u32> {
    const NONE: Option<u32> = None;
    let _ = x;
    NONE
}

#[repara::device]
fn pairs(x: (u8, u8)) -> bool {
    x < (1, 2)
}

#[repara::device]
fn part(x: [u8; 4]) -> usize {
    x[1..].len()
}

#[repara::device]
fn calls(x: u32) -> u32 {
    plain(x)
}

fn main() {}
