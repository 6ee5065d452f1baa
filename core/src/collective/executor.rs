//! The one executor that runs every schedule.

use core::cell::RefMut;
use core::task::{Poll, ready};

use super::Cast;
use super::memory::Memory;
use super::mover::Mover;
use super::schedule::{Round, Schedule, WIDTH, receive, send};
use super::shape::Span;
use super::subset::Subset;
use crate::endpoint::Endpoint;
use crate::engine::{Condition, Sequel, Ticket};
use crate::operation::{FINISHED, Turn};
use crate::origin::Origin;
use crate::wire::frame::Context;
use crate::{Call, Comm, Error, Result};

/// After this many rounds in one poll, other operations and the link get a turn.
const ROUNDS_PER_POLL: usize = 256;

/// Combines two runs of elements: `(from, into, from_is_left)`.
type Combine<'a> = &'a dyn Fn(&[u8], &mut [u8], bool);

pub(crate) struct Executor<'c, 'b> {
    run: Run<'c>,
    comm: &'c Comm<'c>,
    subset: Option<Subset<'b>>,
    call: Call,
    origin: Origin,
    /// Or what is wrong with the arguments.
    schedule: Result<Schedule<'c, 'b>>,
    activity: Activity,
    cast: Cast,
    /// Borrowed when a round first needs it.
    scratch: Option<RefMut<'c, [u8]>>,
}

#[derive(Clone, Copy)]
enum Activity {
    Idle,
    Pausing,
    Transferring,
    Casting,
    /// `len` is what the scratch holds, once that has come.
    Relaying {
        from: u32,
        to: u32,
        len: Option<usize>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unstarted,
    Running { number: u32 },
    Finished,
}

/// What the engine knows of the collective. It has the destructor, and borrows no buffer.
struct Run<'c> {
    endpoint: &'c dyn Endpoint,
    context: Context,
    stage: Stage,
    tickets: [Ticket; WIDTH],
}

impl Run<'_> {
    #[inline]
    fn begin(&mut self, subset: Option<&Subset<'_>>, call: &Call) -> Result<()> {
        let (context, mut failure) = (self.context, None);
        self.endpoint.with_machine(&mut |machine| {
            let number = match subset {
                None => machine.begin_collective(context, *call),
                Some(subset) => machine.begin_among(context, subset.tag(*call), *call),
            };
            match number {
                Ok(number) => self.stage = Stage::Running { number },
                Err(error) => failure = Some(error),
            }
        });
        failure.map_or(Ok(()), Err)
    }

    #[inline]
    fn complete(&mut self, number: u32) -> Result<()> {
        self.stage = Stage::Finished;
        if self.context.is_for_subset() {
            return self.endpoint.engine(|machine| machine.end_among(self.context, number, None));
        }
        self.endpoint.with_machine(&mut |machine| machine.retire(self.context, number));
        Ok(())
    }

    /// Returns the error to report.
    #[cold]
    fn fail(&mut self, mut error: Error) -> Error {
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
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Running { .. }) {
            self.fail(FINISHED);
            self.endpoint.settle();
        }
    }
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
        let (stage, tickets) = (Stage::Unstarted, [Ticket::Unstarted; WIDTH]);
        let run = Run { endpoint: comm.endpoint, context, stage, tickets };
        Self {
            run,
            comm,
            subset,
            call,
            origin: Origin::here(),
            schedule,
            activity: Activity::Idle,
            cast: Cast::NEW,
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

    /// Ends it, unstarted.
    pub(crate) fn refuse(&mut self, error: Error) -> Error {
        self.run.fail(error)
    }

    /// Ends it with `error` as if it had started, so that the other ranks do not wait for this one.
    pub(crate) fn spoil(&mut self, error: Error) -> Error {
        let (context, call) = (self.run.context, self.call);
        if self.run.stage == Stage::Unstarted
            && let Ok(number) =
                self.run.endpoint.engine(|machine| machine.begin_collective(context, call))
        {
            self.run.stage = Stage::Running { number };
        }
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

    pub(crate) fn advance(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
    ) -> Poll<Result<()>> {
        let combine: Combine<'_> = &|_, _, _| unreachable!("only a reduction's schedule combines");
        self.advance_with(turn, (input, output), combine)
    }

    pub(super) fn advance_with(
        &mut self,
        turn: &Turn<'_>,
        buffers: (&[u8], &mut [u8]),
        combine: Combine<'_>,
    ) -> Poll<Result<()>> {
        let outcome = ready!(self.run_rounds(turn, buffers, combine));
        self.scratch = None;
        match outcome {
            Ok(()) => Poll::Ready(Ok(())),
            Err(error) => Poll::Ready(Err(self.run.fail(error))),
        }
    }

    #[inline]
    fn run_rounds(
        &mut self,
        turn: &Turn<'_>,
        (input, output): (&[u8], &mut [u8]),
        combine: Combine<'_>,
    ) -> Poll<Result<()>> {
        let Self { comm, origin, .. } = *self;
        let Self { run, schedule, activity, cast, scratch, subset, call, .. } = self;
        let (subset, call) = (subset.as_ref(), &*call);
        let (endpoint, context) = (run.endpoint, run.context);
        let schedule = schedule.as_mut().map_err(|error| *error)?;
        let caller = turn.caller_at(endpoint)?;
        if run.stage == Stage::Unstarted {
            run.begin(subset, call)?;
        }
        let Stage::Running { number } = run.stage else { return Poll::Ready(Err(FINISHED)) };
        let (scratch_len, width) = (comm.profile.scratch as usize, call.element.size());
        let memory = Memory { endpoint, input, output, scratch, scratch_len, width };
        let sequel = if turn.may_wait { Sequel::Wait } else { Sequel::More };
        let mut mover =
            Mover { comm, subset, context, number, call, origin, memory, caller, sequel };

        let mut budget = ROUNDS_PER_POLL;
        loop {
            let ticket = &mut run.tickets[0];
            *activity = match *activity {
                Activity::Idle if budget == 0 => Activity::Pausing,
                Activity::Idle => {
                    budget -= 1;
                    let Some(round) = schedule.next() else { break };
                    *activity = begin(round, &mut mover.memory, combine)?;
                    continue;
                }
                Activity::Pausing => {
                    ready!(endpoint.wait_for(ticket, Condition::Paused, caller))?;
                    Activity::Idle
                }
                Activity::Transferring => {
                    ready!(mover.transfer_all(&schedule.transfers, &mut run.tickets))?;
                    Activity::Idle
                }
                Activity::Casting => {
                    let advance = endpoint.engine(|machine| Some(machine.broadcaster()?.advance));
                    if let Some(advance) = advance
                        && ready!(advance(cast, &mut mover, &schedule.shape, ticket))?
                    {
                        break;
                    }
                    Activity::Idle
                }
                Activity::Relaying { from, to, len: None } => {
                    let piece = receive(from as usize, Span::scratch(0, schedule.shape.scratch));
                    Activity::Relaying {
                        from,
                        to,
                        len: Some(ready!(mover.transfer(piece, false, ticket))?),
                    }
                }
                Activity::Relaying { from, to, len: Some(len) } => {
                    ready!(mover.transfer(send(to as usize, Span::scratch(0, len)), true, ticket))?;
                    if len < schedule.shape.scratch {
                        Activity::Idle
                    } else {
                        Activity::Relaying { from, to, len: None }
                    }
                }
            };
            run.tickets = [Ticket::Unstarted; WIDTH];
        }
        Poll::Ready(run.complete(number))
    }
}

#[inline]
fn begin(round: Round, memory: &mut Memory<'_, '_>, combine: Combine<'_>) -> Result<Activity> {
    match round {
        Round::Transfers => return Ok(Activity::Transferring),
        Round::Cast => return Ok(Activity::Casting),
        Round::Relay { from, to } => return Ok(Activity::Relaying { from, to, len: None }),
        Round::Copy { from, into } => {
            let (from, into) = memory.both(from, into)?;
            into.copy_from_slice(from);
        }
        Round::Combine { from, into, from_is_left } => {
            let (from, into) = memory.both(from, into)?;
            combine(from, into, from_is_left);
        }
    }
    Ok(Activity::Idle)
}
