//! A collective from its start to its end, as its endpoint knows it.

use super::schedule::WIDTH;
use super::subset::Subset;
use crate::comm::{Comm, Ticket};
use crate::vocabulary::{Call, Context, Error, FINISHED, Handle, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Unstarted,
    Running,
    Finished,
}

/// It has the collective's destructor, and borrows no buffer.
pub(super) struct Run<'c> {
    pub(super) comm: &'c Comm<'c>,
    pub(super) stage: Stage,
    ticket: Option<Ticket<'c>>,
    /// What its messages carry, once it runs.
    pub(super) context: Context,
    pub(super) number: u32,
    pub(super) signature: u32,
    /// Those of the round in progress.
    pub(super) handles: [Handle; WIDTH],
}

impl<'c> Run<'c> {
    #[inline]
    pub(super) fn new(comm: &'c Comm<'c>, ticket: Option<Ticket<'c>>) -> Self {
        let (stage, handles) = (Stage::Unstarted, [Handle::Unstarted; WIDTH]);
        Self { comm, stage, ticket, context: Context::JOB, number: 0, signature: 0, handles }
    }

    /// Starts it, unless that has been done.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn begin(&mut self, subset: Option<&Subset<'_>>, call: &mut Call) -> Result<()> {
        if self.stage == Stage::Unstarted {
            call.order = self.ticket.take().map_or(0, Ticket::redeem);
            (self.context, self.number) =
                self.comm.begin_collective(call, subset.map(|it| it.tag(*call)))?;
            // Among some ranks the tag stands for the call, so the element's type can travel.
            self.signature = if subset.is_some() { call.element.0 } else { call.signature() };
            self.stage = Stage::Running;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn complete(&mut self, failure: &mut Option<Error>) {
        self.stage = Stage::Finished;
        self.comm.endpoint.end_collective(self.context, self.number, failure);
    }

    /// Returns the error to report.
    #[cold]
    pub(super) fn fail(&mut self, mut error: Error) -> Error {
        self.ticket = None;
        if core::mem::replace(&mut self.stage, Stage::Finished) == Stage::Running {
            // Peers hear of the cause before they hear that transfers are cancelled.
            self.comm.endpoint.fail_collective(self.context, self.number, &mut error);
            self.handles.iter_mut().for_each(|handle| self.comm.endpoint.withdraw(handle));
        }
        error
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.stage == Stage::Running {
            self.fail(FINISHED);
            self.comm.endpoint.flush();
        }
    }
}
