//! What is kept of an operation in progress.

use core::task::Waker;

use super::list::Links;
use super::single_copy::Exposure;
use crate::vocabulary::linking::PROBES;
use crate::vocabulary::{
    Arrival, Cause, Context, Envelope, Intent, Origin, Outgoing, Place, Rank, Transfer, Wanted,
};
use crate::wire::frame::{self, Code};

/// In place of a peer.
pub(crate) const ANY: u32 = u32::MAX;

/// Where an operation stands, and so which list it is in. The order is that of the tests below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Free,

    /// These wait for something other than a message, in the table's `waits`. What for is the engine's concern.
    Timer,
    Announced,
    Drained,
    Closed,
    Verdict,
    Region,

    /// A receive or probe without a match. In `posted`.
    Posted,
    /// A send that its peer has not heard of, or is deciding on. In the peer's `fresh`.
    Fresh,
    /// A send that was requested without credit, and declined. In the peer's `declined`.
    Declined,
    /// A send whose envelope the peer keeps.
    Requested,
    /// A send that has been cleared.
    Streaming,
    /// The same, while it waits for room. In the channel's `writers`.
    Stalled,
    /// A receive that has matched a request to send.
    Pulling,

    /// A receive whose eager message is the next thing on its connection.
    Matched,
    /// A receive whose eager message is in the unexpected queue, or is arriving there.
    Stored,

    Complete,
    /// A message was selected and left where it is: by a probe, or a receive that it does not fit.
    Seen,
    /// A probe that does not wait has found nothing.
    Missed,
    Failed,
}

/// An [`Error`](crate::Error), without what the entry knows anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Fault {
    Cancelled,
    Lost(Cause),
    Finished,
    Shrinking,
    NoRoom,
    NoEntry,
    NoSender,
    /// Its message was lost with an earlier receive.
    Dropped,
    /// Its collective cannot complete.
    Poisoned,
    /// This rank's part in the job has ended.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Attention {
    None,
    /// It can go on, and is in `woken`.
    Woken,
    /// Its waker has been called as well, and it is in `told`.
    Told,
}

/// Room for one send, receive, probe or timer.
#[derive(Clone, Debug)]
pub struct OperationEntry {
    pub(crate) phase: Phase,
    pub(super) intent: Intent,
    pub(crate) fault: Fault,
    pub(super) links: [Links; 2],
    /// Gives the order in which operations started.
    pub(super) serial: u64,
    /// [`ANY`], until there is a match.
    pub(crate) peer: u32,
    /// Until a receive has a match, what it selects; `len` is then its buffer's.
    pub(crate) envelope: Envelope,
    pub(super) any_tag: bool,
    pub(super) is_receive: bool,
    /// A send that waits for its receive, whatever the credit.
    pub(super) synchronous: bool,
    /// One that goes eagerly only if its request to send is declined.
    pub(super) asks_first: bool,
    pub(super) origin: Origin,

    /// The peer's name for its side of the transfer. For a stored message, `entry` is its place in the queue.
    pub(super) remote: frame::Transfer,
    /// Bytes of the payload that have been moved. For a wait, what it is for.
    pub(crate) done: u64,
    /// Those that the receiver has room for, and those that it has said that it has. In a receive, the latter are those
    /// that the program has taken out of its buffer.
    pub(super) cleared: u64,
    pub(crate) confirmed: u64,
    /// How often its data has been dropped because it was not polled, and whether the sender is yet to be told.
    pub(super) rewinds: u8,
    pub(super) must_rewind: bool,
    pub(super) exposure: Exposure,
    /// The receiver has all the bytes, and the send has yet to commit.
    pub(super) has_all: bool,
    /// A control frame for its peer. The entry is in its channel's `pending`, and stays in use until the frame is
    /// written, so control frames need no storage of their own.
    pub(super) pending: Option<Code>,
    /// The operation is gone, and only that frame remains.
    pub(super) is_orphan: bool,

    pub(super) waker: Option<Waker>,
    pub(super) place: Place,
    pub(super) attention: Attention,
    /// The ticks that it has waited for a match, counted round and round.
    pub(super) waited: u8,
}

impl OperationEntry {
    /// An entry that is not in use. It is all zeros, so that a static of these takes no flash.
    #[allow(clippy::declare_interior_mutable_const, reason = "it holds no waker")]
    pub const EMPTY: Self = Self {
        phase: Phase::Free,
        intent: Intent::Receive,
        fault: Fault::Cancelled,
        links: [Links::NONE; 2],
        serial: 0,
        peer: 0,
        envelope: Envelope { context: Context::JOB, tag: 0, signature: 0, len: 0 },
        any_tag: false,
        is_receive: false,
        synchronous: false,
        asks_first: false,
        origin: Origin::NONE,
        remote: frame::Transfer { entry: 0, serial: 0 },
        done: 0,
        cleared: 0,
        confirmed: 0,
        rewinds: 0,
        must_rewind: false,
        exposure: Exposure::NONE,
        has_all: false,
        pending: None,
        is_orphan: false,
        waker: None,
        place: Place::NONE,
        attention: Attention::None,
        waited: 0,
    };

    pub(super) fn name(&self, id: u32) -> frame::Transfer {
        frame::Transfer { entry: id, serial: self.serial as u32 }
    }

    pub(crate) fn is_wait(&self) -> bool {
        (Phase::Timer..=Phase::Region).contains(&self.phase)
    }

    /// Whether it still needs something of a peer, other than the rest of an eager message.
    pub(crate) fn is_waiting(&self) -> bool {
        (Phase::Posted..=Phase::Pulling).contains(&self.phase)
    }

    pub(crate) fn is_unmatched(&self) -> bool {
        (Phase::Posted..=Phase::Requested).contains(&self.phase)
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.phase >= Phase::Complete
    }

    /// Whether it is a receive that has a message, and has yet to copy it.
    pub(crate) fn has_match(&self) -> bool {
        (Phase::Pulling..=Phase::Stored).contains(&self.phase)
    }

    /// Whether it is a send, receive or probe with `peer`, in any phase.
    pub(crate) fn is_with(&self, peer: u32) -> bool {
        self.peer == peer && self.phase >= Phase::Posted
    }

    pub(crate) fn is_try_probe(&self) -> bool {
        PROBES.is_linked() && self.intent == Intent::TryProbe
    }

    /// Whether it can go on, and has not been polled since.
    #[inline]
    pub(crate) fn is_woken(&self) -> bool {
        self.attention != Attention::None
    }

    /// Whether it has done enough for this poll, although it could go on.
    #[inline]
    pub(crate) fn is_yielding(&self) -> bool {
        self.exposure.is_yielding()
    }

    /// Whether it can go on, has been told so, and has not been polled since.
    pub(crate) fn is_unpolled(&self) -> bool {
        self.attention == Attention::Told
    }

    #[inline]
    pub(super) fn listens_to(&self, peer: u32) -> bool {
        self.peer == peer || self.peer == ANY
    }

    /// The tag that a posted receive selects, unless it takes any.
    #[inline]
    pub(super) fn tag_filter(&self) -> Option<u32> {
        (!self.any_tag).then_some(self.envelope.tag)
    }

    #[inline]
    pub(super) fn selects(&self, message: &Envelope) -> bool {
        self.envelope.selects(self.any_tag, message)
    }

    /// For a receive or probe that has selected a message.
    #[inline]
    pub(crate) fn arrival(&self) -> Arrival {
        Arrival {
            source: Rank(self.peer),
            envelope: self.envelope.repack(),
            taken: self.phase != Phase::Seen,
        }
    }

    /// The bytes that have reached the receiver's buffer as far as this end knows, and the message's.
    pub(crate) fn moved(&self) -> (u64, u64) {
        (if self.is_receive { self.done } else { self.confirmed }, self.envelope.len)
    }

    /// For an observer, if it waits for a peer.
    #[cfg(any(not(feature = "std"), feature = "defmt"))]
    pub(crate) fn as_wait(&self) -> Option<crate::wire::observation::Wait> {
        let Envelope { context, tag, signature, len } = self.envelope;
        let flags =
            [self.is_receive, self.intent.takes(), self.any_tag, self.synchronous].map(u8::from);
        let wait = crate::wire::observation::Wait {
            peer: self.peer,
            context,
            tag,
            signature,
            len: len as u32,
            flags,
        };
        self.is_waiting().then_some(wait)
    }

    /// What a send, receive or probe is to do.
    pub(crate) fn transfer(&self) -> Transfer {
        let Self { peer, envelope, any_tag, synchronous, origin, .. } = *self;
        if self.is_receive {
            let from = (peer != ANY).then_some(Rank(peer));
            return Transfer::Receive(Wanted { from, envelope, any_tag, origin }, self.intent);
        }
        Transfer::Send(Outgoing { to: Rank(peer), envelope, synchronous, offset: 0, origin })
    }
}
