//! One rank's side of the protocol.
//!
//! [`Engine`] owns the link and the storage. For each call it lends them to a [`Machine`], which
//! is not generic and holds all the logic, a file for each of its jobs:
//!
//! | file | job |
//! |---|---|
//! | `connect`, `admit` | dialling and losing a peer; the handshake |
//! | `input`, `output` | frames from and to a channel |
//! | `send`, `receive` | the two sides of a message, and matching |
//! | `index` | matching in a long queue |
//! | `shortcut` | a short message that is sent or received at once |
//! | `loan` | a long message that its receiver reads from the sender's memory |
//! | `held` | matching a message for which the sender has no credit |
//! | `communicators`, `calls`, `audit` | the tables of communicators and collectives; ranks that disagree on a collective |
//! | `lifecycle` | an operation's entry: starting, waking, failing, cancelling |
//! | `notes` | windows and shared memories |
//! | `muster`, `calling`, `hanging_up` | agreeing on who is left; ranks that would come back, or are voted out; room for new neighbours |
//! | `watch` | deadlines, and the end of the job |
//! | `tick` | heartbeats, and whatever would otherwise be a silent hang |
//! | `deadlock`, `transfer` | a job in which every rank waits; what each waits for, in words |

mod admit;
mod audit;
mod calling;
mod calls;
mod channel;
mod communicators;
mod config;
mod connect;
mod deadlock;
mod hanging_up;
mod held;
mod inbox;
mod index;
mod input;
mod lifecycle;
mod list;
mod loan;
mod muster;
mod notes;
mod output;
mod pipe;
mod receive;
mod send;
mod shortcut;
mod slot;
mod state;
mod tick;
mod transfer;
mod watch;

pub use calls::CallEntry;
pub use channel::{ChannelEntry, PeerEntry};
pub use communicators::CommunicatorEntry;
pub use config::Config;
pub(crate) use lifecycle::Wakers;
pub use lifecycle::{Caller, Group, Ticket};
pub(crate) use loan::{LOANS, Loans};
pub use receive::{Arrival, Intent, Wanted};
pub use send::{Outgoing, Part};
pub(crate) use shortcut::{HAS_SHORTCUT, Sequel, Taken};
pub use slot::OperationEntry;
pub use transfer::Transfer;
pub use watch::Condition;

use self::channel::LOOPBACK;
use self::list::NIL;
use self::notes::Errand;
use self::state::{Blame, Stage, State};
use crate::transport::{Broadcaster, Index, Layout, Link, Regions, Storage, Tables};
use crate::{Cause, Error, Instant, Rank, Result};

/// One rank's side of the protocol: connections, matching, flow control and liveness.
///
/// It never blocks, and keeps no reference to a program's buffers. A
/// [`Driver`](crate::transport::Driver) guards it and waits on its behalf.
pub struct Engine<L, S> {
    link: L,
    storage: S,
    state: State,
}

/// An engine's parts, borrowed for one call.
#[doc(hidden)]
pub struct Machine<'a> {
    link: &'a mut dyn Link,
    state: &'a mut State,
    slots: &'a mut [OperationEntry],
    peers: &'a mut [PeerEntry],
    channels: &'a mut [ChannelEntry],
    calls: &'a mut [CallEntry],
    communicators: &'a mut [CommunicatorEntry],
    bytes: &'a mut [u8],
    layout: Layout,
    regions: Option<&'a mut dyn Regions>,
    index: Option<&'a mut dyn Index>,
}

impl<L: Link, S: Storage> Engine<L, S> {
    /// An engine that has no connections yet. Whatever `storage` held is forgotten.
    pub fn new(config: Config, mut link: L, mut storage: S) -> Result<Self> {
        config::check(&config, &storage.tables())?;
        let state = State::new(config, link.now());
        let mut engine = Self { link, storage, state };
        engine.machine().clear_tables();
        Ok(engine)
    }

    /// The rank that it serves.
    pub fn rank(&self) -> Rank {
        Rank(self.state.rank)
    }

    /// The link.
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    /// When the engine next needs [service](crate::transport::Guard::service), if the link has
    /// no news before then.
    pub fn poll_at(&self) -> Instant {
        let state = &self.state;
        if !state.readable.is_empty() || state.notes.lazy.is_some() {
            return Instant::ZERO;
        }
        let timers =
            state.redial_at.min(state.deadline).min(state.notes.retry_at).min(state.muster.due_at);
        self.link.poll_at().min(state.next_tick()).min(timers)
    }

    /// Whether it serves a window or a shared memory, whose users wait for it even while the program
    /// does not.
    #[doc(hidden)]
    pub fn is_serving(&self) -> bool {
        self.state.notes.regions > 0
    }

    /// Whether the first thing to go wrong was a peer's doing: it was lost, or dropped a collective
    /// or a transfer. If this rank then fails, that is the likely cause.
    #[doc(hidden)]
    pub fn was_let_down(&self) -> bool {
        self.state.first_fault == Some(Blame::Peers)
    }

    /// Whether the program's first error has named a lost rank that could not say why itself.
    #[doc(hidden)]
    pub fn is_witness(&self) -> bool {
        self.state.is_witness == Some(true)
    }

    pub(crate) fn service(&mut self) -> Wakers {
        let mut machine = self.machine();
        machine.pump();
        machine.take_wakers()
    }

    pub(crate) fn take_wakers(&mut self) -> Wakers {
        self.machine().take_wakers()
    }

    pub(crate) fn take_roused(&mut self) -> bool {
        core::mem::take(&mut self.state.roused)
    }

    #[doc(hidden)]
    #[inline]
    pub fn machine(&mut self) -> Machine<'_> {
        let unused = self.state.unused as usize;
        if self.state.free == NIL && unused == self.storage.tables().operations.len() {
            self.storage.grow();
        }
        if self.state.communicators.unused == self.storage.tables().communicators.len() {
            self.storage.grow_communicators();
        }
        let Tables {
            operations,
            peers,
            channels,
            calls,
            communicators,
            bytes,
            layout,
            regions,
            index,
        } = self.storage.tables();
        Machine {
            link: &mut self.link,
            slots: operations,
            peers: &mut peers[..self.state.size as usize],
            state: &mut self.state,
            channels,
            calls,
            communicators,
            bytes,
            layout,
            regions,
            index,
        }
    }
}

/// For telling states apart, and so without stale bytes.
impl core::fmt::Debug for Machine<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        (&self.slots, &self.peers, &self.channels, &self.calls).fmt(f)
    }
}

impl Machine<'_> {
    pub(crate) fn rank(&self) -> Rank {
        Rank(self.state.rank)
    }

    pub(crate) fn size(&self) -> u32 {
        self.state.size
    }

    pub(crate) fn now(&mut self) -> Instant {
        self.link.now()
    }

    pub(crate) fn host_of(&self, rank: Rank) -> u32 {
        self.link.host(rank)
    }

    pub(crate) fn join_timeout(&self) -> core::time::Duration {
        core::time::Duration::from_millis(self.state.join_timeout.into())
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.link.is_crowded()
    }

    pub(crate) fn broadcaster(&mut self) -> Option<Broadcaster<'_>> {
        self.link.broadcaster()
    }

    fn clear_tables(&mut self) {
        self.peers.fill(PeerEntry::EMPTY);
        self.channels.fill(ChannelEntry::EMPTY);
        self.calls.fill(CallEntry::EMPTY);
        if let Some(regions) = &mut self.regions {
            (0..regions.bound()).for_each(|index| regions.free(index));
        }
        self.open_loopback();
    }

    fn note_fault(&mut self, blame: Blame) {
        if self.state.stage != Stage::Closing {
            self.state.first_fault.get_or_insert(blame);
        }
    }

    /// The program is about to be given `error`.
    fn report(&mut self, error: Error) -> Error {
        let is_witness = matches!(error, Error::Lost { cause, .. } if cause != Cause::Failed);
        self.state.is_witness.get_or_insert(is_witness);
        error
    }

    /// Does a bounded round of everything that needs no lent buffer. Returns whether an operation
    /// has been woken since the last round.
    pub(crate) fn pump(&mut self) -> bool {
        if let Some(channel) = self.state.notes.lazy.take() {
            self.mark_dirty(channel);
        }
        self.flush();
        self.link.refresh();
        while let Some(channel) = self.link.ready() {
            self.take_news(channel.0);
        }
        for _ in 0..self.state.readable.len() {
            if let Some(channel) = self.state.readable.pop(self.channels) {
                self.read_frames(channel);
            }
        }
        self.accept_incoming();
        let now = self.link.lately();
        if now >= self.state.redial_at {
            self.redial();
        }
        if now >= self.state.next_tick() || self.state.rest > 0 && self.is_disturbed() {
            self.tick(now);
        }
        if now >= self.state.notes.retry_at {
            // Only a note can be garbled.
            let _ = self.serve(Errand::Retry);
        }
        if now >= self.state.muster.due_at {
            self.review_muster(now);
        }
        self.flush();
        if now >= self.state.deadline || self.state.watching_channels {
            self.review_watchers(now);
        }
        core::mem::take(&mut self.state.stirred)
    }

    /// Ends a turn of the program's: writes what has gathered, and returns whether there is anybody to wake.
    #[inline]
    pub(crate) fn settle(&mut self) -> bool {
        // A rank whose operations all complete at once must still listen now and then.
        self.state.settles = self.state.settles.wrapping_add(1);
        if self.state.settles == 0 {
            self.pump();
        }
        self.flush();
        self.state.woken.first().is_some()
    }
}
