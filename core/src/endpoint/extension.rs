//! What an endpoint offers if there is an engine behind it.

#![allow(missing_docs, reason = "only Convoke's own crates see it")]

use core::task::{Context, Poll, Waker};

use super::Counter;
#[cfg(feature = "std")]
use crate::engine::Executor;
use crate::engine::{AnyThread, Machine};
use crate::vocabulary::{self, Call, Caller, Event, Handle, Result};

pub type RegionPoll<'a> = &'a mut dyn FnMut(&mut Machine<'_>, &mut Handle) -> Poll<Result<()>>;

/// A collective's context and number.
pub(super) type Name = (vocabulary::Context, u32);

/// A closure's own `dyn FnMut` would take flash for a `call_once` that nothing calls.
pub trait Action {
    fn act(&mut self, machine: &mut Machine<'_>);
}

impl<F: FnMut(&mut Machine<'_>)> Action for F {
    #[inline(always)]
    fn act(&mut self, machine: &mut Machine<'_>) {
        self(machine);
    }
}

/// How far a transfer has got, in bytes.
#[derive(Clone, Copy)]
pub struct Moved {
    /// Those that have reached the receiver's buffer, as far as this end knows.
    pub done: u64,
    pub len: u64,
}

/// An endpoint that has this also takes a payload in pieces, and heeds a caller's `after_poll` and `place`.
pub trait Extension {
    /// Brings `event` about, and waits for it.
    fn wait_for(&self, handle: &mut Handle, event: Event, caller: &Caller<'_>) -> Poll<Result<()>>;

    /// One poll of anything that concerns a window or a shared memory.
    fn poll_region(
        &self,
        handle: &mut Handle,
        caller: &Caller<'_>,
        poll: RegionPoll<'_>,
    ) -> Poll<Result<()>>;

    /// The engine's entry for the operation whose handle has this number, if it has one.
    fn entry(&self, id: u32) -> Option<u32> {
        Some(id)
    }

    /// For a send, or a receive that has a match.
    #[cfg(not(target_os = "none"))]
    fn moved(&self, id: u32) -> Moved;

    /// Fills `indices` with places in the `wait_all` called `set` that can go on, and returns how many.
    #[cfg(not(target_os = "none"))]
    fn take_woken(&self, set: usize, indices: &mut [usize]) -> usize;

    /// Gives `sink` short messages for the receives that are pending in `set`, which that completes. It looks at the rank
    /// that is `expected`, and if so told waits a moment. It need give none, and does not end the turn.
    #[cfg(not(target_os = "none"))]
    fn deliver(&self, _set: usize, _expected: (crate::Rank, bool), _sink: vocabulary::Sink<'_>) {}

    /// For all that is not a message's own path. It calls `action` once.
    fn with_machine(&self, action: &mut dyn Action);

    /// The audit's part in starting the collective after the `latest`, where there is nothing to it but a record. It counts
    /// that under the lock, and gives its number. If this gives nothing, it takes a whole machine.
    #[cfg(not(target_os = "none"))]
    fn note_begin(&self, _: vocabulary::Context, _latest: &Counter, _: &Call) -> Option<u32> {
        None
    }

    /// The same for its end.
    #[cfg(not(target_os = "none"))]
    fn note_end(&self, _name: Name) -> bool {
        false
    }

    fn any_thread(&self) -> Option<&dyn AnyThread>;

    #[cfg(feature = "std")]
    fn executor(&self) -> Option<&Executor>;

    #[cfg(feature = "std")]
    fn inspector(&self) -> Option<&dyn super::Inspector> {
        None
    }

    /// An operation is pending in an executor, which is the rank's own if it `is_request`.
    fn watch(&self, waker: &Waker, is_request: bool);

    /// Like [`block`](super::Endpoint::block), but it may give up at any time, and on a real link does so at once.
    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>);
}

impl dyn Extension + '_ {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn engine<R>(&self, mut action: impl FnMut(&mut Machine<'_>) -> R) -> R {
        let mut result = None;
        self.with_machine(&mut |machine: &mut Machine<'_>| result = Some(action(machine)));
        match result {
            Some(result) => result,
            None => unreachable!("`with_machine` calls its action"),
        }
    }
}

/// A trait object links every method, so on a board these are none of the trait's.
#[cfg(target_os = "none")]
impl dyn Extension + '_ {
    pub fn note_begin(&self, _: vocabulary::Context, _: &Counter, _: &Call) -> Option<u32> {
        None
    }

    pub fn note_end(&self, _: Name) -> bool {
        false
    }

    pub fn moved(&self, id: u32) -> Moved {
        let (done, len) = self.engine(|machine| machine.matching.entry(id).moved());
        Moved { done, len }
    }

    pub fn take_woken(&self, set: usize, indices: &mut [usize]) -> usize {
        self.engine(|machine| machine.matching.table.take_woken(set, indices))
    }
}
