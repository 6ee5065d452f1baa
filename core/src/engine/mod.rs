//! One rank's side of the protocol, composed of the layers below.
//!
//! [`Engine`] owns the link, the storage and each layer's state. For each call it lends them to a [`Machine`], which
//! is not generic, so that the logic is compiled once.
//!
//! | file | job |
//! |---|---|
//! | `progress` | a round of reading, writing and timers, which hands each frame and change to its layer |
//! | `transfers`, `waits` | one poll of an operation |
//! | `fast_path` | the same where nothing is out of the ordinary |
//! | `services` | the services, and what passes between them |
//! | `inspection` | what a driver or the checker may ask |
//! | `observed` | what a rank says of its waits |
//! | `remote_cause` | whether a rank's failure is a peer's doing |
//! | `storage` | the memory |
//! | `driver`, `local`, `executor` | what guards an engine and waits for it, and where requests run |

mod driver;
#[cfg(feature = "std")]
mod executor;
mod fast_path;
mod inspection;
mod local;
mod observed;
mod progress;
mod remote_cause;
mod services;
mod storage;
mod transfers;
mod waits;

pub(crate) use self::driver::wake;
pub use self::driver::{AnyThread, Driver, Guard};
#[cfg(feature = "std")]
pub use self::executor::Executor;
#[cfg(feature = "std")]
pub(crate) use self::executor::Task;
pub(crate) use self::fast_path::Start;
pub use self::local::Local;
pub use self::observed::UNPOLLED;
pub use self::remote_cause::RemoteCause;
use self::services::{ServiceTables, Services};
pub use self::storage::{FixedStorage, Layout, Storage, Tables};
use crate::link::Link;
use crate::matching::{self, Matching, Table, Wakers};
use crate::peers::{self, Peers};
use crate::vocabulary::linking::{QUEUES, RECORDS};
use crate::vocabulary::{Config, Error, HOSTED, Instant, Limit, Profile, Rank, Result};

/// One rank's side of the protocol: connections, matching, flow control and liveness.
///
/// It never blocks, and keeps no reference to a program's buffers. A [`Driver`] guards it and waits on its behalf.
pub struct Engine<L, S> {
    link: L,
    storage: S,
    peers: peers::State,
    table: matching::TableState,
    matching: matching::State,
    state: State,
}

/// What is the engine's own.
struct State {
    services: Services,
    waits: waits::State,
    /// What stands in for the bootstrap.
    given_profile: Option<Profile>,
    /// Once the program has been given an error: what that alone says of a peer.
    first_error: Option<Option<RemoteCause>>,
    /// How many numbers for communicators this rank has given out.
    numbers: u32,
    /// The table's count of wakes, when a turn was last told of them.
    reported: u32,
    turns: u8,
    /// The driver knows that the program does something else than wait.
    is_busy: bool,
}

impl State {
    fn new(given_profile: Option<Profile>) -> Self {
        Self {
            services: Services::new(given_profile.is_none()),
            waits: waits::State::NEW,
            given_profile,
            first_error: None,
            numbers: 0,
            reported: 0,
            turns: 0,
            is_busy: false,
        }
    }
}

/// An engine's parts, borrowed for one call.
#[doc(hidden)]
pub struct Machine<'a> {
    pub(crate) matching: Matching<'a>,
    state: &'a mut State,
    tables: ServiceTables<'a>,
    /// The operation that has just been polled is pending, and lacks its caller's waker.
    pub(crate) wants_waker: bool,
}

impl<L: Link, S: Storage> Engine<L, S> {
    /// An engine that has no connections yet. Whatever `storage` held is forgotten.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn new(config: Config, mut link: L, mut storage: S) -> Result<Self> {
        let credit = check(&config, &storage.tables())?;
        // On a board the storage does that, since the compiler knows its credit.
        if HOSTED && credit > 0 {
            QUEUES.link();
        }
        if !L::seals_itself() {
            RECORDS.link();
        }
        let (peers, state) =
            (peers::State::new(&config, credit, &mut link), State::new(config.profile));
        let (table, matching) = (matching::TableState::new(), matching::State::NEW);
        let mut engine = Self { link, storage, peers, table, matching, state };
        engine.machine().clear_tables();
        Ok(engine)
    }

    /// Whether [`new`](Self::new) would take them.
    #[doc(hidden)]
    pub fn check(config: &Config, storage: &mut S) -> Result<()> {
        check(config, &storage.tables()).map(drop)
    }

    /// The rank that it serves.
    pub fn rank(&self) -> Rank {
        Rank(self.peers.me.identity.rank)
    }

    pub(crate) fn size(&self) -> u32 {
        self.peers.me.identity.size
    }

    pub(crate) fn given_profile(&self) -> Option<Profile> {
        self.state.given_profile
    }

    /// The link.
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    /// Closes what is still open, and gives back the link and the storage for another job.
    #[doc(hidden)]
    pub fn into_parts(mut self) -> (L, S) {
        self.machine().matching.peers.close_all();
        (self.link, self.storage)
    }

    /// Whether the program does something else than wait for its operations. It does not, unless this says so.
    #[doc(hidden)]
    #[inline]
    pub fn note_busy(&mut self, is_busy: bool) {
        self.state.is_busy = is_busy;
    }

    /// When the engine next needs [service](Guard::service), if the link has no news before then.
    #[inline]
    pub fn poll_at(&self) -> Instant {
        let own = self.state.services.poll_at(&self.peers).min(self.state.waits.deadline);
        self.peers.poll_at().min(self.matching.timer.due).min(own).min(self.link.poll_at())
    }

    /// Reads, writes and runs timers, and leaves the wakers to the next [service](Guard::service).
    #[doc(hidden)]
    pub fn progress(&mut self) {
        self.machine().round();
    }

    fn service(&mut self) -> Wakers {
        let mut machine = self.machine();
        machine.round();
        machine.matching.table.take_wakers()
    }

    #[inline]
    pub(crate) fn operations(&mut self) -> Table<'_> {
        Table { state: &mut self.table, entries: self.storage.tables().operations }
    }

    pub(crate) fn take_wakers(&mut self) -> Wakers {
        self.operations().take_wakers()
    }

    #[doc(hidden)]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn machine(&mut self) -> Machine<'_> {
        if self.table.is_full(self.storage.tables().operations.len()) {
            self.storage.grow();
        }
        if self.state.services.communicators_used() == self.storage.tables().communicators.len() {
            self.storage.grow_communicators();
        }
        self.lend()
    }

    /// A machine whose tables may be full.
    #[inline(always)]
    pub(crate) fn lend(&mut self) -> Machine<'_> {
        let (size, tables) = (self.peers.me.identity.size as usize, self.storage.tables());
        let Tables { calls, communicators, regions, layout, .. } = tables;
        // It is no more, but a check that can panic would stay even where a table is not used.
        let ranks = |len: usize| if HOSTED { size.min(len) } else { size };
        let (for_peers, for_services) = (ranks(tables.peers.len()), ranks(tables.services.len()));
        let peers = Peers {
            link: &mut self.link,
            state: &mut self.peers,
            table: &mut tables.peers[..for_peers],
            channels: tables.channels,
            bytes: tables.buffers,
            buffers: layout.buffers().map(|len| len as u32),
        };
        let matching = Matching {
            peers,
            table: Table { state: &mut self.table, entries: tables.operations },
            state: &mut self.matching,
            lanes: tables.lanes,
            backlogs: tables.backlogs,
            bytes: tables.queues,
            index: tables.index,
        };
        let tables = ServiceTables {
            entries: &mut tables.services[..for_services],
            calls,
            communicators,
            regions,
        };
        Machine { matching, state: &mut self.state, tables, wants_waker: false }
    }
}

/// Returns the credit that the rank grants.
fn check(config: &Config, tables: &Tables<'_>) -> Result<u32> {
    let (layout, peers, channels) =
        (tables.layout, config.size.saturating_sub(1), tables.channels.len());
    let connections = config.profile.map_or(0, |profile| profile.connections.min(peers));
    let exhausted = if config.rank.0 >= config.size {
        return Err(Error::Usage("a rank must be below the job's size"));
    } else if tables.peers.len() < config.size as usize {
        Limit::Ranks
    } else if channels.saturating_sub(1) <= connections as usize {
        Limit::Connections
    } else if layout.read.min(layout.write) < Layout::MIN_BUFFER {
        Limit::Buffer
    } else if layout.total() > i32::MAX as usize {
        return Err(Error::Usage("a channel's buffers and credit must stay below 2 GiB"));
    } else if (tables.buffers.len() + tables.queues.len()) / layout.total() < channels {
        return Err(Error::Usage("the storage has too few bytes for its channels"));
    } else {
        return Ok(layout.credit as u32);
    };
    Err(Error::Exhausted(exhausted))
}

impl Machine<'_> {
    fn clear_tables(&mut self) {
        self.matching.clear();
        self.tables.clear();
    }

    pub(crate) fn fresh_number(&mut self) -> u32 {
        self.state.numbers = self.state.numbers.wrapping_add(1);
        self.state.numbers.wrapping_sub(1)
    }

    /// Forgets every peer and all that has been said, before a rank has begun its program.
    pub(crate) fn start_over(&mut self) {
        let peers = &mut self.matching.peers;
        peers.close_all();
        *peers.state = peers.state.renewed(peers.link);
        (*self.matching.table.state, *self.matching.state) =
            (matching::TableState::new(), matching::State::NEW);
        *self.state = State {
            services: self.state.services.renewed(),
            is_busy: self.state.is_busy,
            ..State::new(None)
        };
        self.clear_tables();
        self.with_membership(|_| ());
    }
}
