//! Jobs that outlive their ranks.

mod checked;
mod partitions;
mod rejoining;
mod shrinking;

use std::time::Duration;

use convoke_core::{Any, BitOr, Cause, Comm, Error, Max, Operation, Rank, Result, Tag};
use convoke_mem::{Limits, Simulation};

const LIVENESS: Duration = Duration::from_secs(10);

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn lan(ranks: u32) -> Simulation {
    Simulation::new(ranks).latency(Duration::from_micros(200))
}

/// The least with which collectives work among so many, and one communicator beside the world's.
fn board(ranks: u32) -> Limits {
    let mut limits = Limits::SMALLEST;
    limits.connections = ranks.next_power_of_two().ilog2().max(2) as usize;
    (limits.operations, limits.collectives, limits.communicators) = (8, 2, 1);
    (limits.scratch, limits.scratch_blocks) = (64, 2);
    limits
}

/// The job's ranks in a communicator, as bits.
fn members(comm: &Comm<'_>, world: &Comm<'_>) -> u32 {
    comm.ranks().map(|rank| 1 << comm.translate(rank, world).unwrap().0).sum()
}

/// The same, as its members themselves say.
async fn roll(comm: &Comm<'_>, world: &Comm<'_>) -> Result<u32> {
    let mut present = [1 << world.rank().0];
    comm.allreduce(&mut present, BitOr).await?;
    assert_eq!(present[0], members(comm, world));
    Ok(present[0])
}
