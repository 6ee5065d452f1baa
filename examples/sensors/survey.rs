//! A sensor network. PCs and firmware compile this same file: it needs no `std` and no heap.

use core::time::Duration;

use convoke_core::{Comm, Located, MaxLoc, Rank, Result, Sum};

/// The samples that each node takes in a round: 2 KiB, more than a board's socket buffers hold.
pub(crate) const SAMPLES: usize = 512;

/// The node that hands out the settings and keeps the archive.
const GATEWAY: Rank = Rank(0);

/// What the gateway tells the others.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) rounds: u32,
    pub(crate) period_millis: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { rounds: 3, period_millis: 100 }
    }
}

/// What every node knows after a round.
pub(crate) struct Round {
    pub(crate) number: u32,
    pub(crate) mean: f32,
    /// The highest sample, and the rank that took it.
    pub(crate) hottest: Located<f32>,
}

/// Stands in for a thermometer: the same node, round and moment always read the same.
fn sample(rank: Rank, round: u32, moment: usize) -> f32 {
    let noise = [rank.0, round, moment as u32, 0].into_iter().fold(1, mix);
    15.0 + (noise >> 16) as f32 / 6553.6
}

fn mix(hash: u32, word: u32) -> u32 {
    (hash.rotate_left(15) ^ word).wrapping_mul(0x9e37_79b1)
}

/// Runs the survey, and returns a checksum of every bit of its results.
///
/// Only the gateway's `settings` count, and only its `archive` is used: a block for each node.
pub(crate) async fn survey(
    world: &Comm<'_>,
    settings: Settings,
    archive: &mut [[f32; SAMPLES]],
    mut report: impl FnMut(Round),
) -> Result<u32> {
    let mut settings = [settings.rounds, settings.period_millis];
    world.broadcast(GATEWAY, &mut settings).await?;
    let [rounds, period_millis] = settings;

    let (me, mut samples, mut checksum) = (world.rank(), [0.0; SAMPLES], 0);
    for number in 1..=rounds {
        world.sleep(Duration::from_millis(period_millis.into())).await?;
        for (moment, place) in samples.iter_mut().enumerate() {
            *place = sample(me, number, moment);
        }
        let mut sum = [samples.iter().sum::<f32>()];
        world.allreduce(&mut sum, Sum).await?;
        let mut hottest = [Located::new(samples.iter().copied().fold(f32::MIN, f32::max), me.0)];
        world.allreduce(&mut hottest, MaxLoc).await?;

        let ([sum], [hottest]) = (sum, hottest);
        let bits = [sum.to_bits(), hottest.value().to_bits(), hottest.index()];
        checksum = bits.into_iter().fold(checksum, mix);
        report(Round { number, mean: sum / (world.size() * SAMPLES) as f32, hottest });
    }

    let nodes = archive.len().min(world.size());
    let archive = archive[..nodes].as_flattened_mut();
    world.gather(GATEWAY, &samples, archive).await?;
    let mut archived = [archive.iter().map(|sample| sample.to_bits()).fold(0, mix)];
    world.broadcast(GATEWAY, &mut archived).await?;
    Ok(mix(checksum, archived[0]))
}
