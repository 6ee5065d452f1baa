//! How it is measured: the median of seven batches, each the slowest rank's time for one run.
//!
//! `shared-rank` and `growth-rank`, in the tests, compile this file too.

use std::time::Instant;

use convoke::{Comm, Max, Result};

const BATCHES: usize = 7;
const BATCH_SECONDS: f64 = 0.03;

/// The microseconds of one run. `batch` is told how many runs would fill it, and gives this rank's
/// seconds for each.
pub(super) async fn microseconds(
    world: &Comm<'_>,
    mut batch: impl AsyncFnMut(u64) -> Result<f64>,
) -> Result<f64> {
    let mut seconds_per_run = async |runs: u64| -> Result<f64> {
        world.barrier().await?;
        let mut slowest = [batch(runs).await?];
        world.allreduce(&mut slowest, Max).await?;
        Ok(slowest[0])
    };
    seconds_per_run(2).await?;
    let runs = 1 + (BATCH_SECONDS / seconds_per_run(4).await?) as u64;
    let mut batches = [0.0; BATCHES];
    for batch in &mut batches {
        *batch = seconds_per_run(runs).await?;
    }
    batches.sort_by(f64::total_cmp);
    Ok(batches[BATCHES / 2] * 1e6)
}

/// The seconds for each of so many runs. `run` is told its turn.
pub(super) async fn time(runs: u64, mut run: impl AsyncFnMut(u64) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for turn in 0..runs {
        run(turn).await?;
    }
    Ok(start.elapsed().as_secs_f64() / runs as f64)
}
