//! What the engine keeps beside its tables.

use super::audit::Audit;
use super::channel::{LOOPBACK, Queue, READABLE, WRITABLE};
use super::communicators::Communicators;
use super::deadlock::Vigil;
use super::list::{ATTENTION, List, NIL, QUEUE};
use super::muster::Muster;
use super::notes::Notes;
use super::{Config, tick};
use crate::time::millis;
use crate::transport::Profile;
use crate::{Instant, Key, Rank};

/// Where counters start, so that no fault in their wrapping round waits for years to show.
const SOON_WRAPPING: u32 = u32::MAX - 9;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Running,
    /// The program has returned, and peers are being told.
    Finished,
    /// Connections are being closed.
    Closing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blame {
    Own,
    Peers,
}

pub(super) struct State {
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) key: Key,
    pub(super) job: u64,
    pub(super) incarnation: u64,
    /// What the roll call drew. While it is 0, peers may not have started yet.
    pub(super) run: u32,
    /// What stands in for the roll call.
    pub(super) given_profile: Option<Profile>,
    /// In milliseconds, as are all the engine's spans of time; 0 for no limit.
    pub(super) liveness: u32,
    pub(super) join_timeout: u32,
    pub(super) stage: Stage,

    /// Counts operations, and so gives the order in which they started.
    pub(super) serial: u64,
    /// Entries from here on have never been used.
    pub(super) unused: u32,
    pub(super) free: u32,
    /// How many entries are receives.
    pub(super) receives: u32,
    /// Receives and probes without a match, oldest first.
    pub(super) posted: List<QUEUE>,
    pub(super) watchers: List<QUEUE>,
    /// Operations that can go on, whose wakers have not been called yet.
    pub(super) woken: List<ATTENTION>,
    /// Operations that can go on, and have been told so.
    pub(super) told: List<ATTENTION>,
    /// An operation has been woken since the last `pump`.
    pub(super) stirred: bool,
    /// Wakers have been called since the driver last asked.
    pub(super) roused: bool,

    pub(super) readable: Queue<READABLE>,
    pub(super) dirty: Queue<WRITABLE>,
    /// Peers, other than this rank, that have a channel or are being dialled.
    pub(super) connections: u32,
    /// Channels from here on have never been used.
    pub(super) unused_channel: u32,
    pub(super) handshakes: u32,
    /// Where a wildcard looks first, so that no sender starves.
    pub(super) next_inbox: u32,
    pub(super) unreported_losses: u32,
    /// Some rank of the job cannot connect to all others, or that is not known yet.
    pub(super) few_peers: bool,
    pub(super) first_fault: Option<Blame>,
    /// Once the program has been given an error: whether that names a rank which could not speak for itself.
    pub(super) is_witness: Option<bool>,
    pub(super) communicators: Communicators,
    pub(super) audit: Audit,
    pub(super) vigil: Vigil,
    pub(super) notes: Notes,
    pub(super) muster: Muster,

    pub(super) last_tick: Instant,
    pub(super) tick_period: u32,
    /// The time until the next tick, if that is longer than usual.
    pub(super) rest: u32,
    pub(super) redial_at: Instant,
    pub(super) deadline: Instant,
    /// Whether a watcher waits for something other than time.
    pub(super) watching_channels: bool,
    pub(super) settles: u8,
    /// Counts the short sends in a row that have waited for others to share their write.
    pub(super) gathered: u8,
}

impl State {
    pub(super) fn new(config: Config, now: Instant) -> Self {
        let liveness = config.liveness.map_or(0, millis);
        Self {
            rank: config.rank.0,
            size: config.size,
            key: config.key,
            job: config.job ^ config.profile.map_or(0, Profile::fingerprint),
            run: 0,
            given_profile: config.profile,
            incarnation: config.seed,
            liveness,
            join_timeout: millis(config.join_timeout),
            stage: Stage::Running,
            serial: SOON_WRAPPING.into(),
            unused: 0,
            free: NIL,
            receives: 0,
            posted: List::EMPTY,
            watchers: List::EMPTY,
            woken: List::EMPTY,
            told: List::EMPTY,
            stirred: false,
            roused: false,
            readable: Queue::EMPTY,
            dirty: Queue::EMPTY,
            connections: 0,
            unused_channel: LOOPBACK + 1,
            handshakes: SOON_WRAPPING,
            next_inbox: 0,
            unreported_losses: 0,
            few_peers: config.profile.is_none_or(|profile| profile.has_few_peers(config.size)),
            first_fault: None,
            is_witness: None,
            communicators: Communicators::new(config.profile.is_none()),
            audit: Audit::NEW,
            vigil: Vigil::NEW,
            notes: Notes::NEW,
            muster: Muster::NEW,
            last_tick: now,
            tick_period: tick::period_for(liveness),
            rest: 0,
            redial_at: Instant::NEVER,
            deadline: Instant::NEVER,
            watching_channels: false,
            settles: 0,
            gathered: 0,
        }
    }

    /// The same rank, as it was before it had done anything.
    pub(super) fn renewed(&self, now: Instant) -> Self {
        let config = Config::new(Rank(self.rank), self.size, self.key.clone(), self.incarnation);
        let Self { job, liveness, join_timeout, .. } = *self;
        Self {
            job,
            liveness,
            join_timeout,
            tick_period: tick::period_for(liveness),
            ..Self::new(config, now)
        }
    }
}
