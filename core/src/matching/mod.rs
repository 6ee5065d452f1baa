//! Matching sends with receives, and moving their payloads. It knows nothing of sockets or collectives.
//!
//! A message is matched as its header arrives. If a receive is posted for it, the payload stays in the link's buffer
//! until that receive is polled, which is normally within the same call, and is copied once. If none is, or it is
//! not polled in time, the message goes to its sender's *unexpected queue*, for which the sender has paid with credit.
//!
//! | protocol | when | frames |
//! |---|---|---|
//! | eager | it is short, and there is credit | `Eager` |
//! | rendezvous | there is credit for its envelope | `RequestToSend`, `ClearToSend`, `Data`…, `Finish`, `Commit` |
//! | rendezvous without credit | there is none, or too little for a short message | see [`unpaid`] |
//!
//! | file | job |
//! |---|---|
//! | `entry`, `table`, `list` | operations in progress: what is kept of each, and how it is woken |
//! | `send`, `receive`, `payload` | the sender's side; finding a match; the bytes of a match |
//! | `available` | a short message that comes while its receive is polled |
//! | `delivery` | the same for many receives that are waited for together |
//! | `posted`, `unexpected`, `index`, `hashing` | the two queues, and searching long queues |
//! | `unpaid`, `single_copy` | the two other ways of a rendezvous |
//! | `commit` | the end of a rendezvous |
//! | `input`, `output` | frames from and to a connection |
//! | `unpolled` | getting past an operation that the program has left alone |
//! | `failure` | cancelling, and peers that go |

mod available;
mod commit;
#[cfg(not(target_os = "none"))]
mod delivery;
mod entry;
mod failure;
pub(crate) mod hashing;
mod index;
mod input;
mod list;
mod output;
mod payload;
mod posted;
mod receive;
mod send;
mod single_copy;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod unexpected;
mod unpaid;
mod unpolled;

pub(crate) use self::available::Miss;
pub use self::entry::OperationEntry;
pub(crate) use self::entry::{ANY, Fault, Phase};
use self::hashing::Index;
pub(crate) use self::input::{Input, Reading};
use self::list::{List, QUEUE};
use self::posted::Posted;
pub(crate) use self::table::{Table, Wakers};
pub(crate) use self::unexpected::Record;
use self::unexpected::Unexpected;
use crate::link::ChannelId;
use crate::peers::Peers;
use crate::vocabulary::{HOSTED, Instant, whole};

/// What the next bytes of a connection are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Frame,
    /// An eager message, header and all, that this receive has matched.
    Matched {
        entry: u32,
    },
    /// The rest of the newest record in the unexpected queue.
    Record {
        at: u32,
        left: u32,
    },
    /// The rest of a chunk for this receive.
    Data {
        entry: u32,
        left: u32,
        must_confirm: bool,
    },
}

/// What is kept for one connection.
#[derive(Clone, Copy, Debug)]
pub struct LaneEntry {
    next: Next,
    unexpected: unexpected::State,
    unpaid: unpaid::State,
    unpolled: unpolled::State,
    /// Operations that have a control frame pending.
    pending: List<QUEUE>,
    /// Cleared sends that wait for room.
    writers: List<QUEUE>,
    /// The entry of the latest send to be requested, which may have another use by now.
    latest_request: [u32; HOSTED as usize],
}

impl LaneEntry {
    /// That of a channel which is not in use.
    pub const EMPTY: Self = Self {
        next: Next::Frame,
        unexpected: unexpected::State::EMPTY,
        unpaid: unpaid::State::NEW,
        unpolled: unpolled::State::NEW,
        pending: List::EMPTY,
        writers: List::EMPTY,
        latest_request: [0; _],
    };
}

/// What is kept for one peer, connected or not.
#[derive(Clone, Copy, Debug)]
pub struct BacklogEntry {
    /// Sends that it has no record of, oldest first. Every declined one is older than any fresh.
    declined: List<QUEUE>,
    fresh: List<QUEUE>,
    /// It is lost, and no wildcard has said so yet.
    is_unreported: bool,
}

impl BacklogEntry {
    /// That of a peer which nothing waits for.
    pub const EMPTY: Self =
        Self { declined: List::EMPTY, fresh: List::EMPTY, is_unreported: false };

    #[inline]
    fn oldest(&self) -> Option<u32> {
        self.declined.first().or(self.fresh.first())
    }
}

/// Whose doing the first thing was that went wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    Own,
    Peers,
}

pub(crate) struct State {
    posted: Posted,
    /// How many entries are receives.
    receives: u32,
    /// The channel at which a wildcard looks first, so that no sender starves.
    next_lane: u32,
    commits: commit::State,
    unreported_losses: u32,
    pub(crate) first_fault: Option<Blame>,
    pub(crate) timer: unpolled::Timer,
}

impl State {
    pub(crate) const NEW: Self = Self {
        posted: Posted::EMPTY,
        receives: 0,
        next_lane: 0,
        commits: commit::State::NEW,
        unreported_losses: 0,
        first_fault: None,
        timer: unpolled::Timer { due: Instant::NEVER, pause: 0, has_missed: false },
    };
}

pub(crate) use self::table::State as TableState;

/// This layer's state and tables, and the layer below, for one call.
pub(crate) struct Matching<'a> {
    pub(crate) peers: Peers<'a>,
    pub(crate) table: Table<'a>,
    pub(crate) state: &'a mut State,
    pub(crate) lanes: &'a mut [LaneEntry],
    pub(crate) backlogs: &'a mut [BacklogEntry],
    /// For each channel, as many bytes as the credit that this rank grants.
    pub(crate) bytes: &'a mut [u8],
    pub(crate) index: Option<&'a mut dyn Index>,
}

impl Matching<'_> {
    /// Forgets whatever the tables hold.
    pub(crate) fn clear(&mut self) {
        self.peers.clear();
        self.lanes.fill(LaneEntry::EMPTY);
        self.backlogs.fill(BacklogEntry::EMPTY);
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn entry(&mut self, id: u32) -> &mut OperationEntry {
        &mut whole(self).table.entries[id as usize]
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn lane(&mut self, channel: u32) -> &mut LaneEntry {
        &mut whole(self).lanes[channel as usize]
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn backlog(&mut self, peer: u32) -> &mut BacklogEntry {
        &mut whole(self).backlogs[peer as usize]
    }

    /// The channel of an operation that has a match, or whose peer is connected.
    #[inline]
    fn channel_of(&mut self, id: u32) -> u32 {
        let peer = self.entry(id).peer;
        self.peers.peer(peer).channel.unwrap_or(0)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn unexpected(&mut self, channel: u32) -> Unexpected<'_> {
        let len = self.peers.state.me.identity.credit as usize;
        let bytes = &mut self.bytes[channel as usize * len..][..len];
        Unexpected { state: &mut self.lanes[channel as usize].unexpected, bytes }
    }

    /// Waits a moment for a message, which is `expected` on that channel if on any, and gives a channel to read. Those who
    /// wait for it have so many `entries`.
    #[inline(always)]
    pub(crate) fn spin(&mut self, expected: Option<u32>, entries: u32) -> Option<u32> {
        #[cfg_attr(target_os = "none", allow(unused_variables, reason = "firmware does not spin"))]
        let is_alone = self.table.state.in_use() <= entries && !self.peers.state.is_serving;
        let ChannelId(channel) = match expected.map(ChannelId) {
            #[cfg(not(target_os = "none"))]
            Some(channel) if is_alone => self.peers.link.spin_on(channel),
            expected => self.peers.link.spin(expected),
        }?;
        self.peers.take_news(channel).then_some(channel)
    }

    /// Whether a connection holds nothing of this layer's, and no operation is with its peer.
    pub(crate) fn is_unused(&mut self, channel: u32) -> bool {
        let peer = self.peers.channel(channel).peer;
        self.is_clear(channel) && !self.table.in_use().any(|entry| entry.is_with(peer))
    }

    /// Whether a connection has no message, and no transfer that its peer knows of.
    pub(crate) fn is_clear(&mut self, channel: u32) -> bool {
        let (peer, lane) = (self.peers.channel(channel).peer, *self.lane(channel));
        let is_known = |it: &OperationEntry| {
            it.is_waiting() && !matches!(it.phase, Phase::Fresh | Phase::Posted)
        };
        lane.next == Next::Frame
            && lane.unexpected.is_empty()
            && lane.pending.is_empty()
            && !self.table.in_use().any(|entry| entry.peer == peer && is_known(entry))
    }

    /// Whether an operation has a control frame to write on this channel.
    pub(crate) fn has_pending(&mut self, channel: u32) -> bool {
        !self.lane(channel).pending.is_empty()
    }

    /// Whether the peer has yet to answer a question or an unpaid request to send.
    pub(crate) fn awaits_answer(&mut self, channel: u32) -> bool {
        self.lane(channel).unpaid.awaits_answer()
    }

    /// Whether a message of this rank's to itself has yet to arrive.
    pub(crate) fn has_loopback_traffic(&mut self) -> bool {
        self.backlog(self.peers.rank()).oldest().is_some()
            || !self.peers.channel(crate::connection::LOOPBACK).stream.is_flushed()
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn note_fault(&mut self, blame: Blame) {
        if self.peers.state.stage != crate::connection::JobStage::Closing {
            self.state.first_fault.get_or_insert(blame);
        }
    }
}
