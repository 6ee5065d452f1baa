//! The one executor that runs every schedule.

use core::cell::RefMut;
use core::marker::PhantomData;
use core::ops::Range;
use core::task::{Poll, ready};

use super::schedule::{Direction, Round, Schedule, Transfer, WIDTH, receive, send};
use super::shape::{Place, Span};
use crate::endpoint::Endpoint;
use crate::engine::{Caller, Condition, Outgoing, Part, Ticket, Wanted};
use crate::operation::{FINISHED, Turn, future};
use crate::origin::Origin;
use crate::wire::frame::{Context, Envelope};
use crate::{Call, Comm, Element, Error, Limit, Operation, Operator, Rank, Result};

/// After this many rounds in one poll, other operations and the link get a turn.
const ROUNDS_PER_POLL: usize = 256;

/// Combines two runs of elements: `(from, into, from_is_left)`.
type Combine<'a> = &'a dyn Fn(&[u8], &mut [u8], bool);

/// A collective that only moves data, made by one of the methods of [`Comm`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Collective<'c, 'b> {
    run: Run<'c>,
    call: Call,
    origin: Origin,
    /// Or what is wrong with the arguments.
    schedule: Result<Schedule<'b>>,
    activity: Activity,
    memory: Memory<'c, 'b>,
}

#[derive(Clone, Copy)]
enum Activity {
    Idle,
    Pausing,
    Transferring,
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
    fn end(&mut self, failure: Option<Error>) -> Result<()> {
        let Stage::Running { number } = core::mem::replace(&mut self.stage, Stage::Finished) else {
            return failure.map_or(Ok(()), Err);
        };
        // Peers hear of the cause before they hear that transfers are cancelled.
        let result =
            self.endpoint.engine(|machine| machine.end_collective(self.context, number, failure));
        if failure.is_some() {
            self.tickets.iter_mut().for_each(|ticket| self.endpoint.cancel(ticket));
        }
        result
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Running { .. }) {
            let _ = self.end(Some(FINISHED));
            self.endpoint.settle();
        }
    }
}

struct Memory<'c, 'b> {
    endpoint: &'c dyn Endpoint,
    input: &'b [u8],
    output: &'b mut [u8],
    /// Borrowed when a round first needs it.
    scratch: Option<RefMut<'c, [u8]>>,
    scratch_len: usize,
    width: usize,
}

impl Memory<'_, '_> {
    fn prepare(&mut self, span: Span) -> Result<Range<usize>> {
        if span.place == Place::Scratch && self.scratch.is_none() {
            self.scratch =
                Some(self.endpoint.blocks().lend(self.scratch_len).map_err(Error::Exhausted)?);
        }
        Ok(span.start * self.width..(span.start + span.len) * self.width)
    }

    fn read(&mut self, span: Span) -> Result<&[u8]> {
        match span.place {
            Place::Input => self.prepare(span).map(|range| &self.input[range]),
            _ => self.write(span).map(|bytes| &*bytes),
        }
    }

    fn write(&mut self, span: Span) -> Result<&mut [u8]> {
        let range = self.prepare(span)?;
        Ok(match (span.place, &mut self.scratch) {
            (Place::Scratch, Some(scratch)) => &mut scratch[range],
            _ => &mut self.output[range],
        })
    }

    /// The two spans must not overlap.
    fn both(&mut self, from: Span, into: Span) -> Result<(&[u8], &mut [u8])> {
        let (source, target) = (self.prepare(from)?, self.prepare(into)?);
        let scratch = self.scratch.as_deref_mut().unwrap_or_default();
        let (written, other) = match into.place {
            Place::Scratch => (scratch, &*self.output),
            _ => (&mut *self.output, &*scratch),
        };
        Ok(if from.place == Place::Input {
            (&self.input[source], &mut written[target])
        } else if from.place != into.place {
            (&other[source], &mut written[target])
        } else if source.start < target.start {
            let (low, high) = written.split_at_mut(target.start);
            (&low[source], &mut high[..target.len()])
        } else {
            let (low, high) = written.split_at_mut(source.start);
            (&high[..source.len()], &mut low[target])
        })
    }
}

impl<'c, 'b> Collective<'c, 'b> {
    #[track_caller]
    pub(super) fn new(
        comm: &'c Comm<'_>,
        call: Call,
        schedule: Result<Schedule<'b>>,
        input: &'b [u8],
        output: &'b mut [u8],
    ) -> Self {
        let (endpoint, context) = (comm.endpoint, comm.context.collective());
        let (scratch_len, width) = (comm.profile.scratch as usize, call.element.size());
        Self {
            run: Run {
                endpoint,
                context,
                stage: Stage::Unstarted,
                tickets: [Ticket::Unstarted; WIDTH],
            },
            call,
            origin: Origin::here(),
            schedule,
            activity: Activity::Idle,
            memory: Memory { endpoint, input, output, scratch: None, scratch_len, width },
        }
    }

    fn advance_with(&mut self, turn: &Turn<'_>, combine: Combine<'_>) -> Poll<Result<()>> {
        let failure = ready!(self.run_rounds(turn, combine)).err();
        self.memory.scratch = None;
        Poll::Ready(self.run.end(failure))
    }

    fn run_rounds(&mut self, turn: &Turn<'_>, combine: Combine<'_>) -> Poll<Result<()>> {
        let Self { run, call, origin, schedule, activity, memory } = self;
        let (endpoint, context) = (run.endpoint, run.context);
        let (schedule, caller) =
            (schedule.as_mut().map_err(|error| *error)?, turn.caller_at(endpoint)?);
        let number = match run.stage {
            Stage::Unstarted => {
                endpoint.engine(|machine| machine.begin_collective(context, *call))?
            }
            Stage::Running { number } => number,
            Stage::Finished => return Poll::Ready(Err(FINISHED)),
        };
        run.stage = Stage::Running { number };
        let envelope = Envelope { context, tag: number, len: 0, call: *call };
        let mut mover = Mover {
            endpoint,
            envelope,
            origin: *origin,
            me: Rank(schedule.shape.me as u32),
            memory,
            caller,
        };

        let mut budget = ROUNDS_PER_POLL;
        loop {
            let ticket = &mut run.tickets[0];
            *activity = match *activity {
                Activity::Idle if budget == 0 => Activity::Pausing,
                Activity::Idle => {
                    budget -= 1;
                    let Some(round) = schedule.next() else { return Poll::Ready(Ok(())) };
                    mover.begin(round, combine)?
                }
                Activity::Pausing => {
                    ready!(endpoint.wait_for(ticket, Condition::Paused, caller))?;
                    Activity::Idle
                }
                Activity::Transferring => {
                    ready!(mover.transfer_all(&schedule.transfers, &mut run.tickets))?;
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
    }
}

/// Carries out rounds, for one poll.
struct Mover<'a, 'c, 'b> {
    endpoint: &'c dyn Endpoint,
    envelope: Envelope,
    origin: Origin,
    me: Rank,
    memory: &'a mut Memory<'c, 'b>,
    caller: Caller<'a>,
}

impl Mover<'_, '_, '_> {
    fn begin(&mut self, round: Round, combine: Combine<'_>) -> Result<Activity> {
        match round {
            Round::Transfers => return Ok(Activity::Transferring),
            Round::Relay { from, to } => return Ok(Activity::Relaying { from, to, len: None }),
            Round::Copy { from, into } => {
                let (from, into) = self.memory.both(from, into)?;
                into.copy_from_slice(from);
            }
            Round::Combine { from, into, from_is_left } => {
                let (from, into) = self.memory.both(from, into)?;
                combine(from, into, from_is_left);
            }
        }
        Ok(Activity::Idle)
    }

    fn transfer_all(&mut self, transfers: &[Transfer], tickets: &mut [Ticket]) -> Poll<Result<()>> {
        let mut outcome = Poll::Ready(Ok(()));
        // Sends go first, so that none waits while a message that is there already is copied.
        for sends in [true, false] {
            for (&transfer, ticket) in transfers.iter().zip(&mut *tickets) {
                let is_due =
                    (transfer.direction == Direction::Send) == sends && *ticket != Ticket::Finished;
                if is_due && self.transfer(transfer, true, ticket)?.is_pending() {
                    outcome = Poll::Pending;
                }
            }
        }
        outcome
    }

    /// Gives the number of elements moved, which with `exact` must be the span's.
    fn transfer(
        &mut self,
        transfer: Transfer,
        exact: bool,
        ticket: &mut Ticket,
    ) -> Poll<Result<usize>> {
        let (Transfer { direction, peer, span }, call) = (transfer, self.envelope.call);
        let envelope = Envelope { len: (span.len * self.memory.width) as u64, ..self.envelope };
        let Direction::Receive { origin } = direction else {
            let outgoing =
                Outgoing { to: Rank(peer), envelope, synchronous: false, origin: self.origin };
            let payload = Part::whole(self.memory.read(span)?);
            return self
                .endpoint
                .send(ticket, &outgoing, payload, self.caller)
                .map_ok(|()| span.len);
        };
        let wanted =
            Wanted { from: Some(Rank(peer)), envelope, any_tag: false, origin: self.origin };
        let arrival =
            ready!(self.endpoint.receive(ticket, &wanted, self.memory.write(span)?, self.caller))?;
        let (theirs, count) = (arrival.envelope.call, arrival.envelope.count());
        if arrival.taken && (count == span.len as u64 || !exact) {
            return Poll::Ready(Ok(count as usize));
        }
        let (rank, theirs, mine) = match theirs == call {
            true => (origin, Call { count, ..call }, Call { count: span.len as u64, ..call }),
            false => (peer, theirs, call),
        };
        let (number, rank) = (envelope.tag, Rank(rank));
        Poll::Ready(Err(Error::Mismatch {
            number,
            rank,
            call: theirs,
            other: self.me,
            other_call: Some(mine),
        }))
    }
}

impl<'c> Operation for Collective<'c, '_> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.advance_with(turn, &|_, _, _| unreachable!("only a reduction's schedule combines"))
    }

    fn is_finished(&self) -> bool {
        self.run.stage == Stage::Finished
    }
}

future!([] Collective<'_, '_>);

/// A collective that combines elements with an [`Operator`], made by one of the methods of
/// [`Comm`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Reduction<'c, 'b, T, O> {
    collective: Collective<'c, 'b>,
    operator: O,
    element: PhantomData<T>,
}

impl<'c, 'b, T: Element, O: Operator<T>> Reduction<'c, 'b, T, O> {
    pub(super) fn new(mut collective: Collective<'c, 'b>, operator: O) -> Self {
        collective.call.operator = O::CODE;
        if collective.schedule.as_ref().is_ok_and(|schedule| schedule.shape.scratch < 2) {
            collective.schedule = Err(Error::Exhausted(Limit::Scratch));
        }
        Self { collective, operator, element: PhantomData }
    }
}

impl<'c, T: Element, O: Operator<T>> Operation for Reduction<'c, '_, T, O> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.collective.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let operator = &self.operator;
        self.collective.advance_with(turn, &|from, into, from_is_left| {
            let pairs =
                bytemuck::cast_slice::<u8, T>(from).iter().zip(bytemuck::cast_slice_mut(into));
            match from_is_left {
                true => pairs.for_each(|(from, into)| *into = operator.combine(*from, *into)),
                false => pairs.for_each(|(from, into)| *into = operator.combine(*into, *from)),
            }
        })
    }

    fn is_finished(&self) -> bool {
        self.collective.is_finished()
    }
}

future!([T: Element, O: Operator<T>] Reduction<'_, '_, T, O>);
