//! The one executor that runs every schedule.

use core::task::Poll;

use super::memory::Memory;
use super::round_runner::{Combine, Progress, RoundRunner};
use super::run::{Run, RunStage};
use super::schedule::Schedule;
use super::shape::Shape;
use super::subset::Subset;
use super::transmitter::Transmitter;
use crate::comm::Comm;
use crate::operations::{CommPort, Turn};
use crate::vocabulary::linking::SUBSETS;
use crate::vocabulary::{
    Block, Call, Envelope, Error, FINISHED, HOSTED, Origin, Result, TypeCheck, repack,
};

pub(crate) struct Executor<'c, 'b> {
    run: Run<'c>,
    subset: Option<Subset<'b>>,
    call: Call,
    pub(crate) origin: Origin,
    pub(super) type_check: [Option<TypeCheck>; HOSTED as usize],
    is_tested: bool,
    /// Or what is wrong with the arguments.
    schedule: Result<Schedule<'c, 'b>>,
    progress: Progress,
    /// Borrowed when a round first needs it.
    scratch: Option<Block<'c>>,
}

impl<'c, 'b> Executor<'c, 'b> {
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn new(
        comm: &'c Comm<'_>,
        subset: Option<Subset<'b>>,
        (call, type_check): (Call, [Option<TypeCheck>; HOSTED as usize]),
        schedule: Result<Schedule<'c, 'b>>,
    ) -> Self {
        let origin = Origin::here();
        let build_order = comm.build_order(
            SUBSETS.keep(subset).map_or(call.signature(), |subset| subset.tag(call)),
            origin,
        );
        let run = Run::new(comm, Some(build_order));
        Self {
            run,
            subset,
            call,
            origin,
            type_check,
            schedule,
            progress: Progress::None,
            scratch: None,
            is_tested: false,
        }
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> CommPort<'c> {
        &self.run.comm.endpoint
    }

    /// Whether a test has found it complete, and the program has not awaited it since.
    pub(crate) fn take_tested(&mut self) -> Option<()> {
        core::mem::take(&mut self.is_tested).then_some(())
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.run.stage == RunStage::Finished
    }

    /// This rank's place among those that take part, and their number.
    pub(crate) fn rank_and_size(&self) -> (usize, usize) {
        self.schedule.as_ref().map_or((0, 1), |schedule| (schedule.shape.me, schedule.shape.size))
    }

    /// Fails if it cannot run.
    #[cfg_attr(target_os = "none", inline(never))]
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
    pub(crate) fn poison(&mut self, error: Error) -> Error {
        // If it cannot start, they hear why from whoever has poisoned the communicator.
        let _ = self.run.begin(None, &mut self.call);
        self.refuse(error)
    }

    /// This barrier belongs to the window or shared memory that collective `number` opened.
    pub(crate) fn fence(&mut self, number: u32, closes: bool) {
        (self.call.root, self.call.count) = (1 + u32::from(closes), number);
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

    /// Like `advance`, with a shape that borrows what lives only for this poll. `reshape` must give the
    /// same at each. A copy does the work, so that other collectives pay nothing for this.
    pub(super) fn advance_reshaped<'s>(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
        reshape: impl FnOnce(Shape<'s>) -> Shape<'s>,
    ) -> Poll<Result<()>>
    where
        'b: 's,
    {
        let Ok(schedule) = &mut self.schedule else { return self.advance(turn, input, output) };
        let idle = Run::new(self.run.comm, None);
        let mut copy = Executor {
            run: core::mem::replace(&mut self.run, idle),
            schedule: Ok(schedule.reshaped(reshape(schedule.shape))),
            progress: core::mem::replace(&mut self.progress, Progress::None),
            scratch: self.scratch.take(),
            ..*self
        };
        let outcome = copy.advance(turn, input, output);
        copy.schedule.iter().for_each(|copy| schedule.catch_up(copy));
        (self.run, self.progress, self.scratch) = (copy.run, copy.progress, copy.scratch);
        (self.call, self.is_tested) = (copy.call, copy.is_tested);
        outcome
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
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
            Some(error) => repack(Poll::Ready(Err(self.run.fail(*error)))),
        }
    }

    /// The same for the program's own operator, which only the checker can compare with those of other ranks.
    #[cfg(feature = "std")]
    pub(super) fn advance_with_closure(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
        combine: Combine<'_>,
    ) -> Poll<Result<()>> {
        let (comm, is_new) = (self.run.comm, self.run.stage == RunStage::Unstarted);
        let Some(inspector) = comm.endpoint.inspector() else {
            return self.advance_with(turn, input, output, combine);
        };
        let noting: Combine<'_> = &|from, into, from_is_left| {
            let [left, right] = if from_is_left { [from, &*into] } else { [&*into, from] };
            inspector.note_operands(left, right);
            combine(from, into, from_is_left);
        };
        let reduction = crate::endpoint::Reducing {
            first: comm.in_job(crate::Rank(0)),
            is_new,
            combine: &|left, right| combine(right, left, false),
            origin: self.origin,
        };
        let mut outcome = Poll::Pending;
        inspector
            .reduce(reduction, &mut || outcome = self.advance_with(turn, input, output, noting));
        outcome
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
        let Self { run, subset, call, origin, type_check, progress, scratch, .. } = self;
        let comm = run.comm;
        let (true, Ok(schedule)) =
            (run.stage != RunStage::Finished && turn.serves(&comm.endpoint), &mut self.schedule)
        else {
            *failure = turn.caller_at(&comm.endpoint).and(self.ready()).err();
            return true;
        };
        if let Err(error) = run.begin(SUBSETS.keep(subset.as_ref()), call) {
            *failure = Some(error);
            return true;
        }
        let (mut scratch_len, mut width) = (comm.profile.scratch as usize, call.element.size());
        if HOSTED {
            // MPI's elements may be of any width.
            width = schedule.shape.width;
            scratch_len = scratch_len.max(schedule.shape.scratch * width);
        }
        let transmitter = Transmitter {
            comm,
            subset: SUBSETS.keep(subset.as_ref()),
            envelope: Envelope {
                context: run.context,
                tag: run.number,
                signature: run.signature,
                len: 0,
            },
            call,
            origin: *origin,
            type_check,
            memory: Memory { endpoint: &comm.endpoint, input, output, scratch, scratch_len, width },
            caller: &turn.caller,
        };
        let is_over =
            RoundRunner { transmitter, handles: &mut run.handles, progress, combine, failure }
                .perform(schedule);
        if is_over && failure.is_none() {
            run.complete(failure);
            self.is_tested = turn.is_test && failure.is_none();
        }
        is_over
    }
}
