//! A sensor network that runs for months, through resets and pulled cables. PCs and firmware compile this file.

use core::time::Duration;

use convoke_core::{BitOr, Comm, Max, Result, Sum};

const PERIOD: Duration = Duration::from_millis(200);

/// What every member knows after a round.
pub(crate) struct Reading {
    pub(crate) round: u32,
    /// A bit for each of the job's first 32 ranks that took part.
    pub(crate) members: u32,
    pub(crate) mean: f32,
}

/// Returns after so many `rounds`, which a rank with no say gives as `u32::MAX`. It fails only if this rank
/// is cut off from the majority, which then goes on without it until it has started anew.
pub(crate) async fn watch(
    world: &Comm<'_>,
    rounds: u32,
    mut report: impl FnMut(Reading),
) -> Result<()> {
    let mut round = 0;
    loop {
        // Drops the ranks that are lost, and takes back those that have restarted.
        let living = world.regroup().await?;
        // A round that fails is left out: the next `regroup` sees to the cause.
        if let Ok((reading, last)) = measure(world, &living, round + 1, rounds).await {
            round = reading.round;
            report(reading);
            if round >= last {
                return Ok(());
            }
        }
        world.sleep(PERIOD).await?;
    }
}

/// A rank that has come back learns here which round it is, and which is the last.
async fn measure(
    world: &Comm<'_>,
    living: &Comm<'_>,
    round: u32,
    last: u32,
) -> Result<(Reading, u32)> {
    let me = world.rank().0;
    let (mut calendar, mut members) = ([round, !last], [1u32.checked_shl(me).unwrap_or(0)]);
    // This stands in for a thermometer.
    let mut sum = [20.0 + me as f32];
    living.allreduce(&mut calendar, Max).await?;
    living.allreduce(&mut members, BitOr).await?;
    living.allreduce(&mut sum, Sum).await?;
    let mean = sum[0] / living.size() as f32;
    Ok((Reading { round: calendar[0], members: members[0], mean }, !calendar[1]))
}
