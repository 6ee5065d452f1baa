//! What a rank is told before it starts.

use core::time::Duration;

use crate::transport::{Layout, Profile, Tables};
use crate::{Error, Key, Limit, Rank, Result};

/// Who a rank is, and how patient.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// This rank.
    pub rank: Rank,
    /// How many ranks the job has.
    pub size: u32,
    /// The job's secret.
    pub key: Key,
    /// Different each time this rank starts a job, also after a reset. It keeps old handshakes
    /// from being replayed, and tells a restarted rank from its former self.
    pub seed: u64,
    /// Tells apart jobs that share a key. The same at every rank; 0 unless set.
    pub job: u64,
    /// How long a peer may be silent before it counts as lost. `None` suits a debugger.
    pub liveness: Option<Duration>,
    /// How long to wait for a peer at the start of the job.
    pub join_timeout: Duration,
    /// Unless this is set, the job starts with a roll call, which waits for every rank and finds
    /// the profile. If it is, ranks start at once, and those that are there can talk while others
    /// are absent. It must then be the same at every rank.
    pub profile: Option<Profile>,
}

impl Config {
    /// The liveness time unless another is set.
    pub const LIVENESS: Duration = Duration::from_secs(10);
    /// The join timeout unless another is set.
    pub const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

    /// `rank` of `size`, with the usual patience.
    pub const fn new(rank: Rank, size: u32, key: Key, seed: u64) -> Self {
        let (liveness, join_timeout) = (Some(Self::LIVENESS), Self::JOIN_TIMEOUT);
        Self { rank, size, key, seed, job: 0, liveness, join_timeout, profile: None }
    }
}

pub(super) fn check(config: &Config, tables: &Tables<'_>) -> Result<()> {
    let (layout, peers) = (tables.layout, config.size.saturating_sub(1));
    let connections = config.profile.map_or(0, |profile| profile.connections.min(peers));
    let exhausted = if config.rank.0 >= config.size {
        return Err(Error::Usage("a rank must be below the job's size"));
    } else if tables.peers.len() < config.size as usize {
        Limit::Ranks
    } else if tables.channels.len().saturating_sub(1) <= connections as usize {
        Limit::Connections
    } else if layout.read.min(layout.write) < Layout::MIN_BUFFER {
        Limit::Buffer
    } else if layout.total() > i32::MAX as usize {
        return Err(Error::Usage("a channel's buffers and credit must stay below 2 GiB"));
    } else if tables.bytes.len() / layout.total() < tables.channels.len() {
        return Err(Error::Usage("the storage has too few bytes for its channels"));
    } else {
        return Ok(());
    };
    Err(Error::Exhausted(exhausted))
}
