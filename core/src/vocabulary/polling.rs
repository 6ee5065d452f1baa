//! What an operation and its endpoint tell each other at a poll.

use core::task::{Poll, Waker};

use super::{Error, HOSTED, Result};

/// A request handle: where an operation stands with its endpoint, which alone changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handle {
    /// This is its first poll.
    #[default]
    Unstarted,
    /// The endpoint keeps something for it, under this number of its own choice.
    Started(u32),
    /// It has given its result, and the endpoint keeps nothing.
    Finished,
}

/// A place in a `wait_all`, so that it need poll only the operations that were woken.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The address of its slice.
    pub set: usize,
    pub index: usize,
}

impl Place {
    pub const NONE: Self = Self { set: 0, index: 0 };
}

/// Is given a receive's index in its set, its entry and its message, under the engine's lock. It may refuse that, and then
/// gives nothing. It must, if the program has since put another receive at that index.
#[cfg(not(target_os = "none"))]
pub(crate) type Sink<'a> =
    &'a mut dyn FnMut(usize, u32, &super::Arrival, &[u8]) -> Option<Delivery>;

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Taken,
    /// The same, and it is not worth waiting for more.
    Enough,
}

/// What follows a poll, in the same turn of the program's.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterPoll {
    /// Perhaps sends, which can share its write, and which it must not hold up.
    More,
    /// Nothing but receives, so it may spin for a moment, but must leave their messages where they are.
    Receives,
    /// Nothing but waiting, so it may write at once, and spin for a moment.
    Wait,
    /// The same, and if it has a result the endpoint ends the turn.
    End,
}

impl AfterPoll {
    /// Whether nothing at all follows.
    #[inline]
    pub(crate) fn is_last(self) -> bool {
        matches!(self, Self::Wait | Self::End)
    }
}

/// Who is polling.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// To be woken when an operation that is pending can go on.
    pub waker: &'a Waker,
    #[doc(hidden)]
    pub place: Place,
    /// The program will see whether this operation ends before or after another.
    #[doc(hidden)]
    pub racing: bool,
    #[doc(hidden)]
    pub after_poll: AfterPoll,
}

impl<'a> Caller<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(waker: &'a Waker) -> Self {
        Self { waker, place: Place::NONE, racing: false, after_poll: AfterPoll::More }
    }
}

/// What can be brought about and waited for, beside messages and time.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Peers are told of an absence of this many milliseconds, and that has been written.
    Announced(u32),
    /// Peers are told that the program has returned, and have all that it sent.
    Drained,
    /// Peers are told goodbye, and every connection is closed.
    Closed,
    /// The same, or a moment has passed: the rank has failed, and a peer that does not answer adds nothing.
    Abandoned,
    /// The ranks have agreed on who is left, or this one will not learn of that.
    Verdict,
}

/// The same, moved case by case. An error is long, and to copy the room for one just after a short value has been written
/// there stalls a processor.
#[inline(always)]
pub(crate) fn repack<T>(outcome: Poll<Result<T>>) -> Poll<Result<T>> {
    match outcome {
        _ if !HOSTED => outcome,
        Poll::Ready(Ok(value)) => Poll::Ready(Ok(value)),
        Poll::Pending => Poll::Pending,
        Poll::Ready(Err(error)) => Poll::Ready(Err(rarely(&{ error }))),
    }
}

#[cold]
#[inline(never)]
fn rarely(error: &Error) -> Error {
    *error
}
