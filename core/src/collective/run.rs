//! What the engine knows of a collective.

use super::schedule::WIDTH;
use super::subset::Subset;
use crate::endpoint::Endpoint;
use crate::engine::{Machine, Ticket};
use crate::operation::FINISHED;
use crate::wire::frame::Context;
use crate::{Call, Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Unstarted,
    Running { number: u32 },
    Finished,
}

/// It has the collective's destructor, and borrows no buffer.
pub(super) struct Run<'c> {
    pub(super) endpoint: &'c dyn Endpoint,
    pub(super) context: Context,
    pub(super) stage: Stage,
    /// Those of the round in progress.
    pub(super) tickets: [Ticket; WIDTH],
}

impl<'c> Run<'c> {
    #[inline]
    pub(super) fn new(endpoint: &'c dyn Endpoint, context: Context) -> Self {
        Self { endpoint, context, stage: Stage::Unstarted, tickets: [Ticket::Unstarted; WIDTH] }
    }

    /// Gives its number, and starts it unless that has been done.
    #[inline]
    pub(super) fn begin(&mut self, subset: Option<&Subset<'_>>, call: &Call) -> Result<u32> {
        match self.stage {
            Stage::Running { number } => Ok(number),
            _ => self.endpoint.engine(|machine| self.begin_in(machine, subset, call)),
        }
    }

    #[inline]
    pub(super) fn begin_in(
        &mut self,
        machine: &mut Machine<'_>,
        subset: Option<&Subset<'_>>,
        call: &Call,
    ) -> Result<u32> {
        let number = match (self.stage, subset) {
            (Stage::Running { number }, _) => number,
            (Stage::Finished, _) => return Err(FINISHED),
            (_, None) => machine.begin_collective(self.context, *call)?,
            (_, Some(subset)) => machine.begin_among(self.context, subset.tag(*call), *call)?,
        };
        self.stage = Stage::Running { number };
        Ok(number)
    }

    pub(super) fn complete(&mut self, number: u32) -> Result<()> {
        let Self { endpoint, context, .. } = *self;
        self.stage = Stage::Finished;
        if context.is_for_subset() {
            return endpoint.engine(|machine| machine.end_among(context, number, None));
        }
        endpoint.with_machine(&mut |machine| machine.set_running(context, number, false));
        Ok(())
    }

    /// Returns the error to report.
    #[cold]
    pub(super) fn fail(&mut self, mut error: Error) -> Error {
        if let Stage::Running { number } = core::mem::replace(&mut self.stage, Stage::Finished) {
            // Peers hear of the cause before they hear that transfers are cancelled.
            error = self
                .endpoint
                .engine(|machine| machine.fail_collective(self.context, number, error));
            self.tickets.iter_mut().for_each(|ticket| self.endpoint.cancel(ticket));
        }
        error
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Running { .. }) {
            self.fail(FINISHED);
            self.endpoint.settle();
        }
    }
}
