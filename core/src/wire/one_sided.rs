//! What ranks say about a window or shared memory, inside a `OneSided` frame.
//!
//! The engine acts on a message as it arrives, whatever the program does. A message needs no credit, since
//! it asks for no storage: each rank has a place at every other for all that it may have
//! asked there. Ranks are numbered as in the region's communicator, except in a [`Refusal`].

use super::codec::{fields, variants};
use crate::vocabulary::Context;
use crate::{Cause, Error, Limit, Rank};

/// The most that a message's frame has before its payload.
pub(crate) const MESSAGE_OVERHEAD: usize = 32;

/// A region is called after the collective that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub(crate) context: Context,
    pub(crate) number: u32,
}

fields!(Name: context, number);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Header {
    pub(crate) region: Name,
    pub(crate) from: u32,
    pub(crate) message: Message,
}

fields!(Header: region, from, message);

/// How a payload changes a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Update {
    /// A built-in operator's code, or one of the two below.
    pub operator: u8,
    /// 0 for the window's own type. In MPI's windows, each access has its own.
    pub element: u8,
}

fields!(Update: operator, element);

impl Update {
    /// The new element replaces the old.
    pub const REPLACE: u8 = 0;
    /// The second operand replaces the element, if that has the bytes of the first.
    pub const COMPARE: u8 = 255;
    /// That of a plain put.
    pub const PUT: Self = Self::by(Self::REPLACE);

    pub(crate) const fn by(operator: u8) -> Self {
        Self { operator, element: 0 }
    }
}

/// Offsets and lengths are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Message {
    /// Combine the payload into your window. There is no answer.
    Put { offset: u64, update: Update },
    /// Answer with these bytes of your window. With none, the answer only confirms my puts.
    Get { offset: u64, len: u32 },
    /// Combine the payload into your window, and answer with what was there before.
    Fetch { offset: u64, update: Update },
    /// The payload is the next piece of my answer.
    Answer,

    /// To the rank that keeps the lock.
    Lock { lock: u32, is_exclusive: bool },
    /// You hold the lock, or else never will.
    Locked { lock: u32, refusal: Option<Refusal> },
    /// I give the lock back. If I forfeit it, what it guards may be half changed.
    Unlock { lock: u32, forfeits: bool },

    /// To a page's home.
    Request { page: u32, want: Want, has_copy: bool },
    /// The payload is a piece of the page that you have asked for.
    Fill { offset: u32 },
    /// Your request is met, or else never will be. A blank page is all zeros, and had no `Fill`.
    Grant { is_blank: bool, refusal: Option<Refusal> },
    /// For that rank's request, give up the page, or if you keep a copy only the right to write it.
    Recall { page: u32, requester: u32, keeps_copy: bool },
    /// The payload is a piece of a recalled page that I could write.
    Return { page: u32, offset: u32 },
    /// I have done as recalled.
    Yield { requester: u32 },
    /// My changes to the page from here on. For each 8 bytes, the payload has a byte whose bits
    /// tell which have changed, lowest first, and then those.
    Diff { page: u32, offset: u32 },

    /// My program has dropped the region. I take you for this member, the lowest that is not lost.
    Dropped { manager: u32, round: u32 },
    /// The answer to that. If all have dropped it, that is said to all.
    Verdict { round: u32, is_free: bool },
}

variants! { Message:
    1 Put { offset, update },
    2 Get { offset, len },
    3 Fetch { offset, update },
    4 Answer,
    5 Lock { lock, is_exclusive },
    6 Locked { lock, refusal },
    7 Unlock { lock, forfeits },
    8 Request { page, want, has_copy },
    9 Fill { offset },
    10 Grant { is_blank, refusal },
    11 Recall { page, requester, keeps_copy },
    12 Return { page, offset },
    13 Yield { requester },
    14 Diff { page, offset },
    15 Dropped { manager, round },
    16 Verdict { round, is_free },
}

impl Message {
    /// Whether it only carries bytes for the message that follows it.
    pub(crate) fn is_piece(self) -> bool {
        matches!(self, Self::Fill { .. } | Self::Return { .. } | Self::Diff { .. })
    }
}

/// What a rank asks of a page's home.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Want {
    Read,
    Write,
    /// Recall the page from me: I need its room.
    Nothing,
    /// Recall all other copies, which lack the changes that I have just sent.
    Publish,
}

variants! { Want: 1 Read, 2 Write, 3 Nothing, 4 Publish }

/// Why a lock or a page cannot be had. Its ranks are the job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal {
    Lost { rank: Rank, cause: Cause },
    Forfeited { rank: Rank },
    NoConnection,
}

variants! { Refusal: 1 Lost { rank, cause }, 2 Forfeited { rank }, 3 NoConnection }

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Lost { rank, cause } => Self::Lost { rank, cause },
            Refusal::Forfeited { rank } => Self::Forfeited { rank },
            Refusal::NoConnection => Self::Exhausted(Limit::Connections),
        }
    }
}
