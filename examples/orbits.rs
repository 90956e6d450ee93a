//! Bodies that pull on each other, with the forces worked out on a GPU if there is one and it is faster.
//!
//! `REPARA_PROFILE=1 cargo run --release --features gpu --example orbits` says where they were. The result has the same bits anywhere.

type Vector = [f64; 2];

const STEP: f64 = 1e-3;

#[repara::device]
fn pull([x, y]: Vector, others: &[Vector]) -> Vector {
    const SOFTENING: f64 = 1e-4;
    let mut sum = [0.0; 2];
    for other in others {
        let (dx, dy) = (other[0] - x, other[1] - y);
        let square = dx * dx + dy * dy + SOFTENING;
        let strength = 1.0 / (square * square.sqrt() * others.len() as f64);
        sum[0] += dx * strength;
        sum[1] += dy * strength;
    }
    sum
}

#[repara::pipeline]
fn pulls(places: &[Vector]) -> Vec<Vector> {
    let mut pulls = vec![[0.0; 2]; places.len()];
    #[map(target(gpu))]
    for (out, &at) in pulls.iter_mut().zip(places) {
        *out = pull(at, places);
    }
    pulls
}

fn spiral(bodies: usize) -> Vec<Vector> {
    let place = |nth: f64| [nth.cos(), nth.sin()].map(|side| side * (nth / bodies as f64).sqrt());
    (0..bodies).map(|nth| place(nth as f64)).collect()
}

fn main() {
    let mut places = spiral(16_384);
    let mut speeds = Vec::from_iter(places.iter().map(|[x, y]| [-y, *x]));
    for _ in 0..10 {
        let pulls = pulls(&places);
        for ((place, speed), pull) in places.iter_mut().zip(&mut speeds).zip(pulls) {
            for side in 0..2 {
                speed[side] += STEP * pull[side];
                place[side] += STEP * speed[side];
            }
        }
    }
    println!("the outermost body is at {:?}", places[places.len() - 1]);
}

#[test]
fn the_pulls_are_those_of_the_plain_loop_and_cancel_out() {
    let places = spiral(500);
    let pulls = pulls(&places);
    assert_eq!(pulls, Vec::from_iter(places.iter().map(|&at| pull(at, &places))));
    assert!(pulls.iter().map(|[x, _]| x).sum::<f64>().abs() < 1e-9);
}
