//! How long bytes take from one rank to another.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use convoke_core::Instant;

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub(super) side: BTreeSet<usize>,
    pub(super) during: Range<Instant>,
}

#[derive(Clone, Debug)]
pub(super) struct Routes {
    /// The bytes that can be on their way in each direction of a connection.
    pub(super) capacity: usize,
    pub(super) latency: Duration,
    /// Of each rank's way out, in bytes a second.
    pub(super) bandwidth: Option<u64>,
    pub(super) special_bandwidths: BTreeMap<usize, u64>,
    pub(super) partitions: Vec<Partition>,
}

impl Routes {
    /// How long a rank takes to put out so many bytes.
    pub(super) fn transmission(&self, rank: usize, bytes: usize) -> Duration {
        let nanos = |bandwidth| bytes as u128 * 1_000_000_000 / u128::from(bandwidth);
        Duration::from_nanos_u128(
            self.special_bandwidths.get(&rank).copied().or(self.bandwidth).map_or(0, nanos),
        )
    }

    /// When what leaves rank `from` at `departure` reaches rank `to`. What a partition stops is
    /// sent again when that ends, as by TCP.
    pub(super) fn arrival(&self, from: usize, to: usize, mut departure: Instant) -> Instant {
        let divides = |cut: &&Partition| cut.side.contains(&from) != cut.side.contains(&to);
        while let Some(cut) = {
            let arrival = departure + self.latency;
            let is_on =
                |cut: &&Partition| departure < cut.during.end && cut.during.start <= arrival;
            self.partitions.iter().filter(is_on).find(divides)
        } {
            departure = cut.during.end;
        }
        departure + self.latency
    }
}
