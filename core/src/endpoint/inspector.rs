//! What only the checker wants to know of a program. No other endpoint has an inspector.

#![allow(missing_docs, reason = "only Convoke's own crates see it")]

use core::hash::Hasher;
use core::task::{Poll, Waker};

use crate::vocabulary::{Access, Caller, Handle, Origin, Rank};

pub trait Inspector {
    /// The program gives its state, which `hash` writes.
    fn note_state(&self, hash: &dyn Fn(&mut dyn Hasher), origin: Origin);

    /// The program looks at the time.
    fn note_clock(&self);

    /// Whether it can matter how far a request gets before the program that has started it goes on.
    fn steps_race(&self) -> bool;

    /// Ready once all else that the rank polls has had a chance to get further.
    fn poll_yield(&self, handle: &mut Handle, waker: &Waker) -> Poll<()>;

    /// The number that the next request will have.
    fn next_request(&self) -> usize;

    /// Gives that number to a request, until it is dropped.
    fn add_request(&self) -> usize;

    /// What the rank does from now on is that request's doing. The first call starts it.
    fn enter_request(&self, number: usize);

    /// Returns whether the request may end, if its body `has_ended`. If not, `waker` is woken when it may.
    fn leave_request(&self, number: usize, has_ended: bool, waker: &Waker) -> bool;

    /// The program looks whether the request has ended.
    fn await_request(&self, number: usize, caller: &Caller<'_>);

    fn drop_request(&self, number: usize);

    /// The next [`poll_region`](super::Extension::poll_region) is this access's.
    fn note_access(&self, access: Access, operands: &[u8]);

    /// The fetch that has just ended has left its element as it was.
    fn note_unchanged(&self);

    /// The access whose handle has this number is dropped. Gives the engine's entry for it, if there is one.
    fn drop_access(&self, id: u32) -> Option<u32>;

    /// A reduction's closure is about to get these.
    fn note_operands(&self, left: &[u8], right: &[u8]);

    /// Calls `poll`, which is one poll of a reduction with a closure.
    fn reduce(&self, reduction: Reducing<'_>, poll: &mut dyn FnMut());
}

#[derive(Clone, Copy)]
pub struct Reducing<'a> {
    /// The communicator's first rank, in the job. Disjoint ones may share a context.
    pub first: Rank,
    /// This is its first poll.
    pub is_new: bool,
    /// It leaves the result in the left operand.
    pub combine: &'a dyn Fn(&mut [u8], &[u8]),
    pub origin: Origin,
}
