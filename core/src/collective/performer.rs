//! One poll of a collective: carrying out each kind of round, until one must wait.

use core::task::{Poll, ready};

use super::Cast;
use super::mover::Mover;
use super::run::{Run, Stage};
use super::schedule::{Round, Schedule, Transfer, WIDTH, receive, send};
use super::shape::{Shape, Span};
use crate::engine::{Condition, HAS_SHORTCUT, Ticket};
use crate::{Error, Result};

/// After this many rounds in one poll, other operations and the link get a turn.
const ROUNDS_PER_POLL: u32 = 256;

/// Combines two runs of elements: `(from, into, from_is_left)`.
pub(super) type Combine<'a> = &'a dyn Fn(&[u8], &mut [u8], bool);

/// How far the round at the cursor has got, beside what its tickets say.
pub(super) enum Progress {
    None,
    /// It has not begun, and others have their turn first.
    Pausing,
    Transferring,
    Casting(Cast),
    /// The scratch holds so many elements to pass on.
    Relaying(usize),
}

pub(super) struct Performer<'a, 'c> {
    mover: Mover<'a, 'c>,
    run: &'a mut Run<'c>,
    progress: &'a mut Progress,
    combine: Combine<'a>,
    failure: &'a mut Option<Error>,
    budget: u32,
    /// The rounds that are left are not needed.
    is_done: bool,
    /// It has the turn to itself, and is to end it when complete.
    is_alone: bool,
    /// The latest round has told the engine that the collective and the turn are over, in case that is so.
    /// To take the lock again for that would cost as much as the round.
    has_left: bool,
}

impl<'a, 'c> Performer<'a, 'c> {
    #[inline]
    pub(super) fn new(
        mover: Mover<'a, 'c>,
        run: &'a mut Run<'c>,
        progress: &'a mut Progress,
        combine: Combine<'a>,
        failure: &'a mut Option<Error>,
        is_alone: bool,
    ) -> Self {
        let (budget, is_done, has_left) = (ROUNDS_PER_POLL, false, false);
        Self { mover, run, progress, combine, failure, budget, is_done, is_alone, has_left }
    }

    /// Returns whether the collective is over.
    #[inline]
    pub(super) fn perform(&mut self, schedule: &mut Schedule<'_, '_>) -> bool {
        let is_done = schedule.resume(|shape, round| self.round(shape, round)) || self.is_done;
        if is_done && self.has_left {
            self.run.stage = Stage::Finished;
        } else if is_done {
            let _ = self.complete().map_err(|error| self.note(error));
        }
        is_done || self.failure.is_some()
    }

    #[inline(never)]
    fn complete(&mut self) -> Result<()> {
        let number = self.run.begin(self.mover.subset, self.mover.call)?;
        self.run.complete(number)?;
        if self.is_alone {
            self.run.endpoint.settle();
        }
        Ok(())
    }

    #[cold]
    fn note(&mut self, error: Error) {
        *self.failure = Some(error);
    }

    /// Returns whether it is complete, and the next may begin.
    #[inline]
    fn round(&mut self, shape: &Shape<'_>, round: &Round<'_>) -> bool {
        let is_fresh = matches!(self.progress, Progress::None) && self.budget > 0;
        let is_complete = is_fresh && self.at_once(round) || {
            let outcome = self.by_engine(shape, round).map_err(|error| self.note(error));
            outcome == Poll::Ready(Ok(())) && !self.is_done
        };
        self.budget -= u32::from(is_complete);
        is_complete
    }

    /// Whatever goes wrong here goes wrong again the long way.
    #[inline]
    fn at_once(&mut self, round: &Round<'_>) -> bool {
        match round {
            Round::Transfers(transfers) => HAS_SHORTCUT && self.transfer_at_once(transfers),
            _ => self.in_memory(round).is_ok_and(|is_local| is_local),
        }
    }

    #[inline]
    fn transfer_at_once(&mut self, transfers: &[Transfer]) -> bool {
        let mut is_complete = false;
        self.mover.endpoint().with_shortcuts(&mut |machine| {
            let Self { mover, run, is_alone, has_left, .. } = self;
            let Ok(number) = run.begin_in(machine, mover.subset, mover.call) else { return };
            mover.number = number;
            let done = mover.transfer_at_once(machine, transfers);
            is_complete = done + 1 == 1 << transfers.len();
            if !is_complete {
                let finished =
                    run.tickets.iter_mut().enumerate().filter(|(at, _)| done >> at & 1 == 1);
                finished.for_each(|(_, ticket)| *ticket = Ticket::Finished);
            } else if *is_alone && mover.subset.is_none() {
                *has_left = !machine.settle();
                machine.set_running(run.context, number, !*has_left);
            }
        });
        is_complete
    }

    /// Returns whether it is such a round.
    #[inline]
    fn in_memory(&mut self, round: &Round<'_>) -> Result<bool> {
        match round {
            Round::Copy { from, into } => {
                let (from, into) = self.mover.memory.both(*from, *into)?;
                into.copy_from_slice(from);
            }
            Round::Combine { from, into, from_is_left } => {
                let (from, into) = self.mover.memory.both(*from, *into)?;
                (self.combine)(from, into, *from_is_left);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline(never)]
    fn by_engine(&mut self, shape: &Shape<'_>, round: &Round<'_>) -> Poll<Result<()>> {
        let number = self.run.begin(self.mover.subset, self.mover.call)?;
        self.mover.number = number;
        if core::mem::take(&mut self.has_left) {
            self.run.endpoint.engine(|machine| machine.set_running(self.run.context, number, true));
        }
        ready!(self.pause_if_due())?;
        match *round {
            Round::Transfers(transfers) => {
                *self.progress = Progress::Transferring;
                ready!(self.mover.transfer_all(transfers, &mut self.run.tickets))?;
            }
            Round::Cast => self.is_done = ready!(self.cast(shape))?,
            Round::Relay { from, to } => ready!(self.relay(from, to, shape.scratch))?,
            Round::Copy { .. } | Round::Combine { .. } => _ = self.in_memory(round)?,
        }
        self.clear();
        Poll::Ready(Ok(()))
    }

    fn clear(&mut self) {
        (*self.progress, self.run.tickets) = (Progress::None, [Ticket::Unstarted; WIDTH]);
    }

    fn pause_if_due(&mut self) -> Poll<Result<()>> {
        if self.budget == 0 || matches!(self.progress, Progress::Pausing) {
            *self.progress = Progress::Pausing;
            let ticket = &mut self.run.tickets[0];
            ready!(self.run.endpoint.wait_for(ticket, Condition::Paused, *self.mover.caller))?;
            self.budget = ROUNDS_PER_POLL;
            self.clear();
        }
        Poll::Ready(Ok(()))
    }

    /// Gives whether the data has got through.
    fn cast(&mut self, shape: &Shape<'_>) -> Poll<Result<bool>> {
        if matches!(self.progress, Progress::None) {
            *self.progress = Progress::Casting(Cast::NEW);
        }
        let advance = self.run.endpoint.engine(|machine| Some(machine.broadcaster()?.advance));
        match (advance, &mut *self.progress) {
            (Some(advance), Progress::Casting(cast)) => {
                advance(cast, &mut self.mover, shape, &mut self.run.tickets[0])
            }
            _ => Poll::Ready(Ok(false)),
        }
    }

    fn relay(&mut self, from: u32, to: u32, room: usize) -> Poll<Result<()>> {
        loop {
            let ticket = &mut self.run.tickets[0];
            *self.progress = if let Progress::Relaying(len) = *self.progress {
                ready!(self.mover.transfer(
                    send(to as usize, Span::scratch(0, len)),
                    true,
                    ticket
                ))?;
                if len < room {
                    return Poll::Ready(Ok(()));
                }
                Progress::None
            } else {
                let piece = receive(from as usize, Span::scratch(0, room));
                Progress::Relaying(ready!(self.mover.transfer(piece, false, ticket))?)
            };
            *ticket = Ticket::Unstarted;
        }
    }
}
