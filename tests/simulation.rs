//! The scheduler on more cores than a test has, in virtual time.

use repara_runtime::simulation::{Costs, Loop, Stage, Workers};

const COSTS: Costs = Costs { poll: 4.0, relayed_poll: 2.0, turn: 400.0, sorting: 4.0, wake_up: 20e3, line: 100.0 };

fn stage(workers: Workers, work: f64) -> Stage {
    Stage { workers, work, passes_one_in: 1, work_if_passed: 0.0 }
}

#[test]
fn farms_and_kernels_come_near_their_bounds_on_32_cores() {
    let ends = stage(Workers::One, 10.0);
    let loops = [
        (vec![ends, stage(Workers::Any, 20e3), ends], 32.0),
        (vec![ends, stage(Workers::ByKey(3000), 20e3), ends], 32.0),
        (vec![stage(Workers::One, 2e3), stage(Workers::Any, 18e3)], 10.0),
        (vec![stage(Workers::One, 3e3); 6], 6.0),
    ];
    for (stages, ideal) in loops {
        let program = Loop { stages, bytes: 64, is_simple: false };
        let (speed_up, bound) = (program.speed_up(100_000, 32, &COSTS), program.bound(32, &COSTS));
        assert!((0.99 * ideal..=ideal).contains(&bound), "a bound of {bound} for {ideal}");
        assert!((0.85 * bound..=bound).contains(&speed_up), "{speed_up} of {bound}");
    }
}

#[test]
fn a_relay_comes_near_its_bound_on_32_cores() {
    for (farm, sink, ideal) in [(1e3, 0.0, 32.0), (400.0, 0.0, 32.0), (1800.0, 200.0, 10.0)] {
        let stages = vec![stage(Workers::One, 0.0), stage(Workers::Any, farm), stage(Workers::One, sink)];
        let program = Loop { stages, bytes: 64, is_simple: true };
        let (speed_up, bound) = (program.speed_up(2_000_000, 32, &COSTS), program.bound(32, &COSTS));
        assert!((0.96 * ideal..=ideal).contains(&bound), "a bound of {bound} for {ideal}");
        assert!((0.85 * bound..=bound).contains(&speed_up), "{speed_up} of {bound}");
    }
}
