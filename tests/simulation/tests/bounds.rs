//! The scheduler on more cores than a test has. Its costs are fixed, so the virtual times are the same in every run.

use simulation::{Costs, Header, Keys, Loop, Stage, Workers};

const COSTS: Costs = Costs { poll: 2.0, hashing: 6.0, turn: Some(400.0), wake_up: 20e3, line: 100.0 };

#[test]
fn loops_come_near_their_bounds_on_32_cores() {
    let [source, sink] = [Stage::new(Workers::One, 10.0); 2];
    let loops = [
        (Header::Opaque, vec![source, Stage::new(Workers::Any, 20e3), sink], 32.0),
        (Header::Opaque, vec![source, Stage::new(Workers::ByKey(Keys::Even(3000)), 20e3), sink], 32.0),
        (Header::Opaque, vec![Stage::new(Workers::One, 2e3), Stage::new(Workers::Any, 18e3)], 10.0),
        (Header::Opaque, vec![Stage::new(Workers::One, 3e3); 6], 6.0),
        (Header::Plain, vec![source, Stage::new(Workers::Any, 2e3), sink], 32.0),
        (Header::Lines, vec![source, Stage::new(Workers::Any, 1790.0), Stage::new(Workers::One, 200.0)], 10.0),
    ];
    for (header, stages, ideal) in loops {
        let model = Loop { header, reading: 0.0, inner: None, stages, bytes: 64 };
        let bound = model.bound(32, &COSTS);
        let speed_up = model.speed_up((6e7 * bound / model.plain()) as u64, 32, &COSTS);
        assert!((0.96 * ideal..=ideal).contains(&bound), "a bound of {bound} for {ideal}");
        assert!((0.85 * bound..=1.01 * bound).contains(&speed_up), "{speed_up} of {bound}");
    }
}
