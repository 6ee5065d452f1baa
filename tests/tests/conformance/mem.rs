use std::time::Duration;

use convoke_conformance::{Harness, Setup};
use convoke_mem::{MemoryDriver, Simulation};

struct Memory;

impl Harness for Memory {
    type Node = MemoryDriver;
    const SEEDS: u64 = 6;

    fn launch<R>(setup: Setup, body: impl AsyncFn(&MemoryDriver) -> R) -> Vec<R> {
        let capacity = [64 << 10, 1000, 29][setup.seed as usize % 3];
        // Each byte of a narrow link takes virtual time, and a PC's messages are long.
        let capacity = if setup.limits.buffer > 1000 { capacity * 64 } else { capacity };
        let simulation = Simulation::new(setup.ranks).seed(setup.seed).limits(setup.limits);
        simulation.link_capacity(capacity).configure(setup.configure).run_drivers(body)
    }

    async fn freeze(node: &MemoryDriver, duration: Duration) {
        crate::freeze_local(node, duration).await;
    }
}

convoke_conformance::conformance!(Memory);
