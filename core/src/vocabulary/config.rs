//! What a rank is told before it starts.

use core::net::SocketAddr;
use core::time::Duration;

use super::{Key, Listener, Rank};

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
    /// from being replayed and keys from being used twice, and tells a restarted rank from its former self.
    pub seed: u64,
    /// Tells apart jobs that share a key. The same at every rank; 0 unless set.
    pub job: u64,
    /// How long a peer may be silent before it counts as lost. `None` suits a debugger.
    pub liveness: Option<Duration>,
    /// How long to wait for a peer at the start of the job.
    pub join_timeout: Duration,
    /// Whether what leaves the host is encrypted and authenticated. It is, unless set, and every rank must agree.
    pub sealing: bool,
    /// Unless this is set, the job starts with a bootstrap, which waits for every rank and finds
    /// the profile. If it is, ranks start at once, and those that are there can talk while others
    /// are absent. It must then be the same at every rank.
    pub profile: Option<Profile>,
    /// A job that [can be rejoined](crate::job::start_or_rejoin) waits only this long for all its ranks. It then starts
    /// with more than half, and the others come in as if they had restarted. It always needs more than half to go on,
    /// since the rest might start without it. Every rank must set it, or none.
    pub majority_after: Option<Duration>,
    /// It counts if it `has_moved`.
    pub(crate) listener: Listener,
}

impl Config {
    /// The liveness time unless another is set.
    pub const LIVENESS: Duration = Duration::from_secs(10);
    /// The join timeout unless another is set.
    pub const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

    /// `rank` of `size`, with the usual patience.
    pub const fn new(rank: Rank, size: u32, key: Key, seed: u64) -> Self {
        let (liveness, join_timeout) = (Some(Self::LIVENESS), Self::JOIN_TIMEOUT);
        let (profile, majority_after, listener) = (None, None, Listener::NOWHERE);
        Self {
            rank,
            size,
            key,
            seed,
            job: 0,
            liveness,
            join_timeout,
            sealing: true,
            profile,
            majority_after,
            listener,
        }
    }

    /// The same rank, which calls the others of a job that [can be rejoined](crate::job::start_or_rejoin) to say that
    /// it listens at `address`, whatever their tables have. They keep the last address that they were told, so where a
    /// spare may stand in, every board says its own. Over datagrams, their links must be
    /// [following moves](crate::transport::Reliable::following_moves). With a coordinator, none of this is needed.
    pub fn listening_at(self, address: impl Into<SocketAddr>) -> Self {
        let listener =
            Listener { streams: true, datagrams: true, has_moved: true, ..Listener::NOWHERE };
        Self { listener: listener.at(address.into()), ..self }
    }
}

/// Limits that every rank of a job reaches, from which all choose the same algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub(crate) scratch: u32,
    pub(crate) connections: u32,
    pub(crate) has_multicast: bool,
    /// All ranks agree on who shares a host.
    pub(crate) knows_hosts: bool,
    pub(crate) is_oversubscribed: bool,
    /// That is so, and the ranks of such hosts reach all others through shared memory.
    pub(crate) shares_memory: bool,
    /// Collectives choose as for a job of many ranks, so that every algorithm can be checked on a few.
    pub(crate) large: bool,
}

impl Profile {
    /// What every rank can do, before they have agreed.
    pub(crate) const LEAST: Self = Self::new(16, 0);
    /// The least scratch block with which a job uses the algorithms for long vectors.
    pub(crate) const LARGE_SCRATCH: usize = 512;

    /// Every rank has a scratch block of `scratch` bytes, and room for so many `connections`.
    pub const fn new(scratch: u32, connections: u32) -> Self {
        Self {
            scratch,
            connections,
            has_multicast: false,
            knows_hosts: false,
            is_oversubscribed: false,
            shares_memory: false,
            large: false,
        }
    }

    /// Whether some rank of `size` cannot connect to all others.
    pub(crate) fn has_few_peers(self, size: u32) -> bool {
        self.connections < size - 1
    }

    /// Goes into the job's identity, so that ranks with different profiles refuse each other.
    pub(crate) fn fingerprint(self) -> u64 {
        !(u64::from(self.scratch) << 32 | u64::from(self.connections))
    }
}
