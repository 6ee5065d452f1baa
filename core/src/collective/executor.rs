//! The one executor that runs every schedule.

use core::cell::RefMut;
use core::task::Poll;

use super::memory::Memory;
use super::mover::Mover;
use super::performer::{Combine, Performer, Progress};
use super::run::{Run, Stage};
use super::schedule::Schedule;
use super::subset::Subset;
use crate::endpoint::Endpoint;
use crate::engine::Sequel;
use crate::operation::{FINISHED, Turn};
use crate::origin::Origin;
use crate::{Call, Comm, Error, Result};

pub(crate) struct Executor<'c, 'b> {
    run: Run<'c>,
    comm: &'c Comm<'c>,
    subset: Option<Subset<'b>>,
    call: Call,
    origin: Origin,
    /// Or what is wrong with the arguments.
    schedule: Result<Schedule<'c, 'b>>,
    progress: Progress,
    /// Borrowed when a round first needs it.
    scratch: Option<RefMut<'c, [u8]>>,
}

impl<'c, 'b> Executor<'c, 'b> {
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn new(
        comm: &'c Comm<'_>,
        subset: Option<Subset<'b>>,
        call: Call,
        schedule: Result<Schedule<'c, 'b>>,
    ) -> Self {
        let context =
            if subset.is_some() { comm.context.subset() } else { comm.context.collective() };
        Self {
            run: Run::new(comm.endpoint, context),
            comm,
            subset,
            call,
            origin: Origin::here(),
            schedule,
            progress: Progress::None,
            scratch: None,
        }
    }

    pub(crate) fn endpoint(&self) -> &'c dyn Endpoint {
        self.run.endpoint
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.run.stage == Stage::Finished
    }

    /// This rank's place among those that take part, and their number.
    pub(crate) fn seat(&self) -> (usize, usize) {
        self.schedule.as_ref().map_or((0, 1), |schedule| (schedule.shape.me, schedule.shape.size))
    }

    /// Fails if it cannot run.
    pub(crate) fn ready(&self) -> Result<()> {
        self.schedule.as_ref().map_err(|error| *error)?;
        if self.is_finished() { Err(FINISHED) } else { Ok(()) }
    }

    /// It is to fail at its first poll.
    pub(crate) fn forbid(&mut self, error: Error) {
        self.schedule = Err(error);
    }

    /// Ends it before any round.
    pub(crate) fn refuse(&mut self, error: Error) -> Error {
        self.run.fail(error)
    }

    /// Ends it with `error` as if it had started, so that the other ranks do not wait for this one.
    pub(crate) fn spoil(&mut self, error: Error) -> Error {
        // If it cannot start, they hear why from whoever has spoiled the communicator.
        let _ = self.run.begin(None, &self.call);
        self.refuse(error)
    }

    /// This barrier belongs to the window or shared memory that collective `number` opened.
    pub(crate) fn fence(&mut self, number: u32, closes: bool) {
        (self.call.root, self.call.count) = (1 + u32::from(closes), number.into());
    }

    /// It has an option that all ranks must have.
    pub(crate) fn vary(&mut self) {
        self.call.root ^= 1;
    }

    #[inline]
    pub(crate) fn advance(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
    ) -> Poll<Result<()>> {
        let combine: Combine<'_> = &|_, _, _| unreachable!("only a reduction's schedule combines");
        self.advance_with(turn, input, output, combine)
    }

    #[inline]
    pub(super) fn advance_with(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
        combine: Combine<'_>,
    ) -> Poll<Result<()>> {
        // An error is long, and to move the room for one takes as long as a round.
        let mut failure = None;
        if !self.run_rounds(turn, input, output, combine, &mut failure) {
            return Poll::Pending;
        }
        self.scratch = None;
        match &failure {
            None => Poll::Ready(Ok(())),
            Some(error) => Poll::Ready(Err(self.run.fail(*error))),
        }
    }

    /// Returns whether it is over.
    fn run_rounds(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
        combine: Combine<'_>,
        failure: &mut Option<Error>,
    ) -> bool {
        let is_usable = !self.is_finished() && turn.serves(self.run.endpoint);
        let (true, Ok(schedule)) = (is_usable, &mut self.schedule) else {
            *failure = turn.caller_at(self.run.endpoint).and(self.ready()).err();
            return true;
        };
        let (comm, call, scratch) = (self.comm, &self.call, &mut self.scratch);
        let (scratch_len, width) = (comm.profile.scratch as usize, call.element.size());
        let mover = Mover {
            comm,
            subset: self.subset.as_ref(),
            context: self.run.context,
            number: 0,
            call,
            origin: self.origin,
            memory: Memory { endpoint: comm.endpoint, input, output, scratch, scratch_len, width },
            caller: &turn.caller,
            sequel: if turn.may_wait { Sequel::Wait } else { Sequel::More },
        };
        Performer::new(mover, &mut self.run, &mut self.progress, combine, failure, turn.is_alone)
            .perform(schedule)
    }
}
