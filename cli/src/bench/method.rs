//! How it is measured: the median of seven batches, each the slowest rank's time for one operation.

use std::time::Instant;

use anyhow::{Result, ensure};
use convoke::{Comm, Max, Rank};

use super::cases::{Buffers, Case};

const BATCHES: usize = 7;
const BATCH_SECONDS: f64 = 0.03;

/// The microseconds that one operation takes. Its answer is checked once, outside the timed loop.
pub(super) async fn measure(
    world: &Comm<'_>,
    case: Case,
    bytes: usize,
    buffers: &mut Buffers,
) -> Result<f64> {
    let count = bytes / size_of::<f64>();
    buffers.clear(count, world.size());
    case.run(world, count, 0, buffers).await?;
    let is_right = world.rank() != Rank(1) || case.is_right(count, world.size(), buffers);
    ensure!(is_right, "{} gave a wrong answer at {bytes} bytes", crate::word(&case));

    let mut seconds_per_run = async |runs: u64| {
        world.barrier().await?;
        let start = Instant::now();
        for turn in 0..runs {
            case.run(world, count, turn, buffers).await?;
        }
        let mut slowest = [start.elapsed().as_secs_f64() / runs as f64];
        world.allreduce(&mut slowest, Max).await?;
        anyhow::Ok(slowest[0])
    };
    seconds_per_run(2).await?;
    let runs = 1 + (BATCH_SECONDS / seconds_per_run(4).await?) as u64;
    let mut batches = [0.0; BATCHES];
    for batch in &mut batches {
        *batch = seconds_per_run(runs).await?;
    }
    batches.sort_by(f64::total_cmp);
    Ok(batches[BATCHES / 2] * 1e6 / case.operations_per_run() as f64)
}
