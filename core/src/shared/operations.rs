//! The operations on a window or a shared memory.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
#[cfg(feature = "std")]
use std::sync::Arc;

use bytemuck::{bytes_of, bytes_of_mut, cast_slice};

use crate::collective::Collective;
use crate::operations::CommPort;
use crate::operations::{Tested, Turn, future};
use crate::region::Task;
use crate::region::task::Goal;
#[cfg(feature = "std")]
use crate::region::window::Nearby;
use crate::vocabulary::{Caller, Handle, Origin, repack};
use crate::{Comm, Element, Operation, Result};

/// A program's hold on its part of a region. Once that is dropped the part is still served until all have dropped
/// theirs, but the locks that it held can never be given back.
pub(super) struct Hold<'c> {
    pub(super) comm: &'c Comm<'c>,
    pub(super) index: usize,
    /// Of the collective that opened it, once that has.
    pub(super) number: Option<u32>,
    #[cfg(feature = "std")]
    pub(super) nearby: Option<Arc<Nearby>>,
}

impl<'c> Hold<'c> {
    /// No rank needs the part any more.
    pub(super) fn free(mut self) {
        self.comm.endpoint.free_region(core::mem::replace(&mut self.index, usize::MAX));
    }

    #[track_caller]
    #[inline]
    pub(super) fn run(&self, goal: Goal) -> Run<'_> {
        #[cfg_attr(not(feature = "std"), allow(unused_mut, reason = "a board maps nothing"))]
        let mut run = Run::new(&self.comm.endpoint, self.index, goal);
        #[cfg(feature = "std")]
        (run.nearby = self.nearby.as_deref());
        run
    }

    #[inline]
    #[track_caller]
    pub(super) fn access<'b, T: Element>(
        &self,
        goal: Goal,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Accessing<'_, 'b> {
        Accessing {
            run: self.run(goal),
            input: cast_slice(input),
            output: bytemuck::cast_slice_mut(output),
        }
    }

    #[track_caller]
    #[inline]
    pub(super) fn command(&self, goal: Goal) -> Accessing<'_, 'static> {
        self.access::<u8>(goal, &[], &mut [])
    }

    #[track_caller]
    #[inline]
    pub(super) fn fetch<T: Element>(&self, goal: Goal, given: &[T]) -> Fetching<'_, T> {
        let mut operands = [T::zeroed(); 2];
        operands[..given.len()].copy_from_slice(given);
        Fetching { run: self.run(goal), operands, given: given.len() as u8, value: T::zeroed() }
    }

    #[track_caller]
    fn fencing(&self, goal: Goal) -> Fencing<'c> {
        let mut barrier = self.comm.barrier();
        barrier.executor.fence(self.number.unwrap_or_default(), goal == Goal::Close);
        Fencing {
            before: Run::new(&self.comm.endpoint, self.index, goal),
            barrier,
            after: None,
            closed: None,
            is_finished: false,
            tested: Tested::NONE,
        }
    }

    #[track_caller]
    pub(super) fn fence(&self) -> Fencing<'c> {
        self.fencing(Goal::Settle)
    }

    /// A fence that also drops the copies that have gone stale meanwhile.
    #[track_caller]
    pub(super) fn barrier(&self) -> Fencing<'c> {
        Fencing {
            after: Some(Run::new(&self.comm.endpoint, self.index, Goal::Settle)),
            ..self.fence()
        }
    }

    #[track_caller]
    pub(super) fn close(self) -> Fencing<'c> {
        let fencing = self.fencing(Goal::Close);
        Fencing { closed: Some(self), ..fencing }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.comm
            .endpoint
            .with_region(self.index, |region, io| region.give_up(io, self.number.is_some()));
        self.comm.endpoint.flush();
    }
}

/// A task on its way. It has the destructor, and borrows no buffer.
pub(super) struct Run<'c> {
    endpoint: CommPort<'c>,
    pub(super) index: usize,
    #[cfg(feature = "std")]
    nearby: Option<&'c Nearby>,
    task: Task,
    handle: Handle,
    origin: Origin,
    tested: Tested<()>,
}

impl<'c> Run<'c> {
    #[track_caller]
    #[inline]
    pub(super) fn new(endpoint: CommPort<'c>, index: usize, goal: Goal) -> Self {
        Self {
            endpoint,
            index,
            #[cfg(feature = "std")]
            nearby: None,
            task: Task::new(goal),
            handle: Handle::Unstarted,
            origin: Origin::here(),
            tested: Tested::NONE,
        }
    }

    pub(super) fn advance(
        &mut self,
        turn: &Turn<'_>,
        input: &[u8],
        output: &mut [u8],
    ) -> Poll<Result<()>> {
        if turn.serves(self.endpoint) && self.is_done_nearby(input, output) {
            return self.tested.keep(turn, Poll::Ready(Ok(())));
        }
        let outcome = repack(self.step_in_engine(turn.caller_at(self.endpoint)?, input, output));
        self.tested.keep(turn, outcome)
    }

    /// Does it all, if it has not started and needs no engine.
    #[inline(always)]
    #[cfg_attr(not(feature = "std"), allow(unused_variables, reason = "a board maps nothing"))]
    fn is_done_nearby(&mut self, input: &[u8], output: &mut [u8]) -> bool {
        #[cfg(feature = "std")]
        if let (Some(nearby), Handle::Unstarted, false) =
            (self.nearby, self.handle, self.task.must_pause)
        {
            if nearby.is_out_of_turn() {
                self.task.must_pause = true;
            } else if nearby.attempt(self.task.goal, input, output).is_some() {
                self.handle = Handle::Finished;
                return true;
            }
        }
        false
    }

    #[inline(never)]
    fn step_in_engine(
        &mut self,
        caller: &Caller<'_>,
        input: &[u8],
        output: &mut [u8],
    ) -> Poll<Result<()>> {
        self.endpoint.advance_task(
            (self.index, &mut self.task, self.origin),
            (input, output),
            &mut self.handle,
            caller,
        )
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.handle == Handle::Finished
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Handle::Started(id) = self.handle {
            self.endpoint.abandon_task(self.index, &mut self.task, id);
        }
    }
}

/// Makes an operation a future that is mostly ready [at once](Operation::at_once), with the rest out of line.
macro_rules! access {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Unpin for $type {}

        impl<$($generics)*> Future for $type {
            type Output = Result<<Self as Operation>::Value>;

            #[cfg_attr(not(target_os = "none"), inline(always))]
            fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                match self.at_once() {
                    Some(value) => Poll::Ready(Ok(value)),
                    None => repack(poll_slowly(&mut *self, cx)),
                }
            }
        }
    };
}

#[inline(never)]
fn poll_slowly<O: Operation>(operation: &mut O, cx: &mut Context<'_>) -> Poll<Result<O::Value>> {
    crate::operations::poll(operation, cx.waker())
}

/// A copy to or from a window or a shared memory, a flush, or the taking or leaving of a lock.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Accessing<'c, 'b> {
    run: Run<'c>,
    input: &'b [u8],
    output: &'b mut [u8],
}

/// For MPI's C interface, which keeps accesses that nobody waits for.
#[cfg(feature = "std")]
#[doc(hidden)]
impl Accessing<'_, '_> {
    /// A poll that neither reads the link nor flushes it.
    #[inline]
    pub fn step(&mut self, caller: &Caller<'_>) -> Poll<Result<()>> {
        self.run.step_in_engine(caller, self.input, self.output)
    }

    /// Whether all that it has to send has gone, so that it needs its input no more.
    pub fn has_asked(&self) -> bool {
        self.run.task.question.is_some() && self.run.task.asked == self.output.len()
    }
}

impl<'c> Operation for Accessing<'c, '_> {
    type Value = ();
    type Port = CommPort<'c>;

    const IS_SINGLE: bool = true;

    #[inline]
    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    #[inline(always)]
    fn at_once(&mut self) -> Option<()> {
        self.run.is_done_nearby(self.input, self.output).then_some(())
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.run.advance(turn, self.input, self.output)
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.run.is_finished()
    }

    fn origin(&self) -> Origin {
        self.run.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.run.tested.take()
    }
}

access!([] Accessing<'_, '_>);

/// An operation that gives one element of a window or a shared memory.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Fetching<'c, T> {
    run: Run<'c>,
    operands: [T; 2],
    given: u8,
    value: T,
}

impl<'c, T: Element> Operation for Fetching<'c, T> {
    type Value = T;
    type Port = CommPort<'c>;

    const IS_SINGLE: bool = true;

    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    #[inline(always)]
    fn at_once(&mut self) -> Option<T> {
        let operands = cast_slice(&self.operands[..self.given.into()]);
        self.run.is_done_nearby(operands, bytes_of_mut(&mut self.value)).then_some(self.value)
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<T>> {
        let operands = cast_slice(&self.operands[..self.given.into()]);
        repack(self.run.advance(turn, operands, bytes_of_mut(&mut self.value)))
            .map_ok(|()| self.value)
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.run.is_finished()
    }

    fn origin(&self) -> Origin {
        self.run.origin
    }

    fn take_tested(&mut self) -> Option<T> {
        self.run.tested.take().map(|()| self.value)
    }
}

access!([T: Element] Fetching<'_, T>);

/// A write of one element, made by [`Memory::store`](super::Memory::store).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Storing<'c, T> {
    pub(super) run: Run<'c>,
    pub(super) value: T,
}

impl<'c, T: Element> Operation for Storing<'c, T> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.run.advance(turn, bytes_of(&self.value), &mut [])
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.run.is_finished()
    }

    fn origin(&self) -> Origin {
        self.run.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.run.tested.take()
    }
}

future!([T: Element] Storing<'_, T>);

/// A fence, a shared memory's barrier, or the closing of either kind.
///
/// It counts as a barrier of the communicator, which starts once this rank's writes have taken
/// effect. So do not join it with another of that communicator's collectives.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Fencing<'c> {
    before: Run<'c>,
    barrier: Collective<'c, 'static>,
    after: Option<Run<'c>>,
    /// It is dropped if this fails, after the tasks.
    closed: Option<Hold<'c>>,
    is_finished: bool,
    tested: Tested<()>,
}

impl Fencing<'_> {
    fn pass(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        if !self.before.is_finished()
            && let Err(error) = ready!(self.before.advance(turn, &[], &mut []))
        {
            return Poll::Ready(Err(self.barrier.executor.poison(error)));
        }
        if !self.barrier.is_finished() {
            ready!(self.barrier.advance(turn))?;
        }
        self.closed.take().into_iter().for_each(Hold::free);
        self.after.as_mut().map_or(Poll::Ready(Ok(())), |after| after.advance(turn, &[], &mut []))
    }
}

impl<'c> Operation for Fencing<'c> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.before.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let outcome = self.pass(turn);
        self.is_finished = outcome.is_ready();
        self.closed.take_if(|_| self.is_finished);
        self.tested.keep(turn, outcome)
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn origin(&self) -> Origin {
        self.barrier.origin()
    }

    fn take_tested(&mut self) -> Option<()> {
        self.tested.take()
    }
}

future!([] Fencing<'_>);
