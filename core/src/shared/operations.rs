//! The operations on a window or a shared memory.

use core::task::{Poll, ready};

use bytemuck::{bytes_of, bytes_of_mut, cast_slice};

use crate::collective::Collective;
use crate::operations::CommPort;
use crate::operations::{Tested, Turn, future};
use crate::region::Task;
use crate::region::task::Goal;
use crate::vocabulary::Handle;
use crate::vocabulary::Origin;
use crate::{Comm, Element, Operation, Result};

/// A program's hold on its part of a region. Once that is dropped the part is still served, since
/// others may need it, but the locks that it held can never be given back.
pub(super) struct Hold<'c> {
    pub(super) comm: &'c Comm<'c>,
    pub(super) index: usize,
    /// Of the collective that opened it.
    pub(super) number: u32,
}

impl<'c> Hold<'c> {
    #[track_caller]
    pub(super) fn run(&self, goal: Goal) -> Run<'c> {
        let (endpoint, index) = (&self.comm.endpoint, self.index);
        Run {
            endpoint,
            index,
            task: Task::new(goal),
            handle: Handle::Unstarted,
            origin: Origin::here(),
            tested: Tested::NONE,
        }
    }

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
    pub(super) fn command(&self, goal: Goal) -> Accessing<'_, 'static> {
        self.access::<u8>(goal, &[], &mut [])
    }

    #[track_caller]
    pub(super) fn fetch<T: Element>(&self, goal: Goal, given: &[T]) -> Fetching<'_, T> {
        let mut operands = [T::zeroed(); 2];
        operands[..given.len()].copy_from_slice(given);
        Fetching { run: self.run(goal), operands, given: given.len() as u8, value: T::zeroed() }
    }

    #[track_caller]
    pub(super) fn fence(&self, closes: bool) -> Fencing<'c> {
        let mut barrier = self.comm.barrier();
        barrier.executor.fence(self.number, closes);
        Fencing {
            before: self.run(Goal::Settle),
            barrier,
            after: None,
            closes,
            is_finished: false,
            tested: Tested::NONE,
        }
    }

    /// A fence that also drops the copies that have gone stale meanwhile.
    #[track_caller]
    pub(super) fn barrier(&self) -> Fencing<'c> {
        Fencing { after: Some(self.run(Goal::Settle)), ..self.fence(false) }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.comm.endpoint.with_region(self.index, |region, post| region.forfeit_locks(post));
        self.comm.endpoint.flush();
    }
}

/// A task on its way. It has the destructor, and borrows no buffer.
pub(super) struct Run<'c> {
    endpoint: CommPort<'c>,
    index: usize,
    task: Task,
    handle: Handle,
    origin: Origin,
    tested: Tested<()>,
}

impl Run<'_> {
    fn advance(&mut self, turn: &Turn<'_>, input: &[u8], output: &mut [u8]) -> Poll<Result<()>> {
        let caller = turn.caller_at(self.endpoint)?;
        let outcome = self.endpoint.advance_task(
            (self.index, &mut self.task),
            (input, output),
            &mut self.handle,
            caller,
        );
        self.tested.keep(turn, outcome)
    }

    fn is_finished(&self) -> bool {
        self.handle == Handle::Finished
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if let Handle::Started(id) = self.handle {
            self.endpoint.abandon_task(self.index, &mut self.task, id);
        }
    }
}

/// A copy to or from a window or a shared memory, a flush, or the taking or leaving of a lock.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Accessing<'c, 'b> {
    run: Run<'c>,
    input: &'b [u8],
    output: &'b mut [u8],
}

impl<'c> Operation for Accessing<'c, '_> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.run.advance(turn, self.input, self.output)
    }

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

future!([] Accessing<'_, '_>);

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

    fn port(&self) -> Self::Port {
        self.run.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<T>> {
        let operands = cast_slice(&self.operands[..self.given.into()]);
        self.run.advance(turn, operands, bytes_of_mut(&mut self.value)).map_ok(|()| self.value)
    }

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

future!([T: Element] Fetching<'_, T>);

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
    closes: bool,
    is_finished: bool,
    tested: Tested<()>,
}

impl Fencing<'_> {
    fn pass(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        if !self.before.is_finished()
            && let Err(error) = ready!(self.before.advance(turn, &[], &mut []))
        {
            return Poll::Ready(Err(self.barrier.executor.spoil(error)));
        }
        if !self.barrier.is_finished() {
            ready!(self.barrier.advance(turn))?;
        }
        if self.closes {
            self.before.endpoint.free_region(self.before.index);
        }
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
