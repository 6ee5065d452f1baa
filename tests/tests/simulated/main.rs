//! Properties of the whole core, under seeded schedules.

mod collectives;
mod matching;
mod simulator;

use convoke_mem::{Limits, Simulation};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |text| text.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0xc0ffee),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A schedule, and how tight everything is.
#[derive(Clone, Copy, Debug)]
struct Weather {
    seed: u64,
    capacity: usize,
    buffer: usize,
    credit: usize,
}

fn weather() -> impl Strategy<Value = Weather> {
    let capacity = prop_oneof![1..20usize, 20..5000usize];
    let buffer = prop_oneof![Just(80usize), 80..400usize, Just(20_000usize)];
    let credit = prop_oneof![Just(0usize), 0..400usize, 400..100_000usize];
    (any::<u64>(), capacity, buffer, credit).prop_map(|(seed, capacity, buffer, credit)| Weather {
        seed,
        capacity,
        buffer,
        credit,
    })
}

impl Weather {
    fn limits(self) -> Limits {
        let mut limits = Limits::SMALLEST;
        (limits.buffer, limits.credit) = (self.buffer, self.credit);
        limits
    }

    fn simulation(self, ranks: u32) -> Simulation {
        Simulation::new(ranks).seed(self.seed).link_capacity(self.capacity).limits(self.limits())
    }
}
