//! Random simulations, for property tests.

use std::time::Duration;

use convoke_heap::Limits;
use proptest::prelude::*;

use super::Simulation;

/// A schedule, and how tight and slow everything is. It needs the feature `proptest`.
///
/// `any::<Conditions>()` shrinks towards seed 0, no latency, and room for everything. So what is
/// still tight in a shrunk case is what the failure needs.
///
/// ```
/// use convoke_mem::Conditions;
///
/// proptest::proptest!(|(conditions: Conditions, ranks in 1..6u32)| {
///     let results = conditions.simulation(ranks).run(async |world| world.barrier().await);
///     assert!(results.iter().all(Result::is_ok));
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conditions {
    /// See [`Simulation::seed`].
    pub seed: u64,
    /// See [`Simulation::link_capacity`].
    pub link_capacity: usize,
    /// See [`Simulation::latency`].
    pub latency: Duration,
    /// See [`Limits::buffer`].
    pub buffer: usize,
    /// See [`Limits::credit`].
    pub credit: usize,
}

impl Conditions {
    /// The smallest limits, but for the buffer and the credit.
    pub fn limits(self) -> Limits {
        let mut limits = Limits::SMALLEST;
        (limits.buffer, limits.credit) = (self.buffer, self.credit);
        limits
    }

    /// A job of `ranks` under these conditions.
    pub fn simulation(self, ranks: u32) -> Simulation {
        let simulation = Simulation::new(ranks).seed(self.seed).limits(self.limits());
        simulation.link_capacity(self.link_capacity).latency(self.latency)
    }
}

impl Arbitrary for Conditions {
    type Parameters = ();
    type Strategy = BoxedStrategy<Self>;

    fn arbitrary_with((): ()) -> Self::Strategy {
        let (capacity, latency) = (along(&[5000, 20, 1]), along(&[0, 0, 100]));
        let latency = latency.prop_map(|micros| Duration::from_micros(micros as u64));
        let (buffer, credit) = (along(&[20_000, 400, 80, 80]), along(&[100_000, 400, 0, 0]));
        let conditions = |(seed, link_capacity, latency, buffer, credit)| Self {
            seed,
            link_capacity,
            latency,
            buffer,
            credit,
        };
        (any::<u64>(), capacity, latency, buffer, credit).prop_map(conditions).boxed()
    }
}

/// A number between two neighbouring `marks`, with each pair as likely. It shrinks along them all,
/// to the first.
fn along(marks: &'static [usize]) -> impl Strategy<Value = usize> {
    const PARTS: usize = 1000;
    (0..PARTS * (marks.len() - 1)).prop_map(|place| {
        let (pair, part) = (place / PARTS, place % PARTS);
        (marks[pair] * (PARTS - part) + marks[pair + 1] * part) / PARTS
    })
}
