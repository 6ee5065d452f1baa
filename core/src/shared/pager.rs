//! Fetching a page on behalf of an instruction that has faulted, on whichever thread that was.

use core::task::{Poll, Waker};

use super::Task;
use super::task::Goal;
use crate::engine::{Caller, Machine, Ticket};
use crate::{Error, Result};

/// A rank's engine, as any thread may use it.
#[doc(hidden)]
pub trait AnyThread: Sync {
    /// Calls `poll` until it is ready, serving the engine and sleeping in between. Fails if the
    /// engine stays locked, as it does if this very thread holds it.
    fn complete(&self, poll: &mut dyn FnMut(&mut Machine<'_>, &Waker) -> Poll<()>) -> Result<()>;
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Pager<'e> {
    pub(super) engine: &'e dyn AnyThread,
    pub(super) index: usize,
}

impl Pager<'_> {
    /// Makes the page readable, or if it is that already, writable.
    pub fn fetch(&self, page: u32) -> Result<()> {
        let (mut task, mut ticket) = (Task::new(Goal::Touch { page }), Ticket::Unstarted);
        let mut result = Err(Error::Timeout);
        self.engine.complete(&mut |machine, waker| {
            let (task, caller) = ((self.index, &mut task), Caller::new(waker));
            let outcome = machine.advance_task(task, (&[], &mut []), &mut ticket, caller);
            outcome.map(|outcome| result = outcome)
        })?;
        result
    }
}
