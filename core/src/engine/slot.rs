//! What the engine keeps for an operation in progress.

use core::task::Waker;

use super::list::{Links, NIL};
use super::loan::Loan;
use super::{Condition, Group, Intent};
use crate::origin::Origin;
use crate::wire::frame::{Context, Envelope, Handle};
use crate::{Call, Cause, ElementType};

/// Where an operation stands, and so which list it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Free,
    /// In `watchers`.
    Watching(Condition),

    /// A send that its peer has not heard of, or is deciding on. In the peer's `fresh`.
    Fresh,
    /// A send that was proposed and declined. In the peer's `declined`.
    Declined,
    /// A send whose envelope the peer keeps.
    Offered,
    /// An accepted send. In the channel's `writers` while it waits for room.
    Streaming {
        queued: bool,
    },

    /// A receive or probe without a match. In `posted`.
    Posted(Intent),
    /// A receive whose message is, or is arriving, at this place in its channel's inbox.
    Stored {
        record: u32,
    },
    /// A receive that has accepted an offer.
    Pulling,

    Complete,
    /// A message was selected and left where it is: by a probe, or a receive that it does not fit.
    Seen,
    /// A probe that does not wait has found nothing.
    Missed,
    Failed(Fault),
}

/// An [`Error`](crate::Error), without what the entry knows anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Lost(Cause),
    Finished,
    Shrinking,
    NoRoom,
    NoSender,
    Cancelled,
    Neglected { rank: u32 },
    Spoiled,
}

/// A frame that the operation's peer is owed. The entry is in its channel's `outbox`, and stays
/// in use until the frame is written, so control frames need no storage of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Debt {
    Accept,
    Return,
    Done,
    Stop,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attention {
    None,
    /// In `woken`.
    Woken,
    /// In `told`.
    Told,
}

/// Room for one send, receive, probe or timer.
#[derive(Clone, Debug)]
pub struct OperationEntry {
    pub(super) phase: Phase,
    pub(super) links: [Links; 2],
    pub(super) serial: u64,
    /// `NIL` for any, until there is a match.
    pub(super) peer: u32,
    /// Until a receive has a match, what it selects; `len` is then its buffer's.
    pub(super) envelope: Envelope,
    pub(super) any_tag: bool,
    /// A send that waits for its receive, whatever the credit.
    pub(super) synchronous: bool,
    pub(super) origin: Origin,
    /// The peer's name for its side of the transfer.
    pub(super) remote: Handle,
    /// Bytes of the payload that have been moved.
    pub(super) done: u64,
    /// Bytes of the payload that the receiver has room for.
    pub(super) granted: u64,
    pub(super) is_receive: bool,
    pub(super) loan: Loan,
    /// Where the sender has said that the payload lies.
    pub(super) address: usize,
    pub(super) debt: Option<Debt>,
    /// The operation is gone, and only its debt remains.
    pub(super) orphan: bool,

    pub(super) waker: Option<Waker>,
    pub(super) group: Group,
    pub(super) attention: Attention,
    /// Woken only to learn whether anybody polls it.
    pub(super) nudged: bool,
    /// Ticks since it was woken, if it has not been polled since.
    pub(super) unpolled: u8,
    /// Ticks for which it has been polled in vain while another was neglected.
    pub(super) strikes: u8,
    /// Ticks that it has waited, counted round and round once they are many.
    pub(super) waited: u8,
}

impl OperationEntry {
    /// An entry that is not in use.
    #[allow(clippy::declare_interior_mutable_const, reason = "it holds no waker")]
    pub const EMPTY: Self = Self {
        phase: Phase::Free,
        links: [Links::NONE; 2],
        serial: 0,
        peer: NIL,
        envelope: Envelope {
            context: Context::JOB,
            tag: 0,
            len: 0,
            call: Call::point_to_point(ElementType::VALUE),
        },
        any_tag: false,
        synchronous: false,
        origin: Origin::NONE,
        remote: Handle { slot: 0, serial: 0 },
        done: 0,
        granted: 0,
        is_receive: false,
        loan: Loan::None,
        address: 0,
        debt: None,
        orphan: false,
        waker: None,
        group: Group::NONE,
        attention: Attention::None,
        nudged: false,
        unpolled: 0,
        strikes: 0,
        waited: 0,
    };

    pub(super) fn handle(&self, id: u32) -> Handle {
        Handle { slot: id, serial: self.serial as u32 }
    }

    /// Whether it still needs something of a peer, other than the rest of an eager message.
    pub(super) fn is_waiting(&self) -> bool {
        self.is_unmatched() || matches!(self.phase, Phase::Streaming { .. } | Phase::Pulling)
    }

    pub(super) fn is_unmatched(&self) -> bool {
        matches!(self.phase, Phase::Fresh | Phase::Declined | Phase::Offered | Phase::Posted(_))
    }

    pub(super) fn listens_to(&self, peer: u32) -> bool {
        self.peer == peer || self.peer == NIL
    }

    /// The tag that a posted receive selects, unless it takes any.
    pub(super) fn tag_filter(&self) -> Option<u32> {
        (!self.any_tag).then_some(self.envelope.tag)
    }
}

impl Envelope {
    pub(super) fn is_selected_by(&self, context: Context, tag: Option<u32>) -> bool {
        self.context == context && tag.is_none_or(|tag| tag == self.tag)
    }
}
