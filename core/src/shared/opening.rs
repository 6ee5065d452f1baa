//! Opening a region: each rank makes its part, and an allgather tells all how that went.

use crate::vocabulary::Block;
use core::any::Any;
use core::task::{Poll, ready};

use bytemuck::{cast_slice, cast_slice_mut};

use super::Plan;
use super::operations::Hold;
use crate::collective::Executor;
use crate::operations::CommPort;
use crate::operations::{FINISHED, Turn, future};
use crate::vocabulary::Origin;
use crate::wire::frame::MIN_BUFFER;
use crate::wire::one_sided::{NOTE_OVERHEAD, Name};
use crate::{Comm, Error, Operation, Rank, Result};

/// A rank's elements, and the longest payload that it takes: none if it has no part.
type Report = [u64; 2];

/// This rank's part, and the reports.
type Begun<'c> = (Result<usize>, Block<'c>);

/// A [`Window`](super::Window) or a [`Memory`](super::Memory) in the making.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Opening<'c, R, M = ()> {
    comm: &'c Comm<'c>,
    executor: Executor<'c, 'c>,
    plan: Result<Plan>,
    mapping: Option<M>,
    make: fn(Hold<'c>) -> R,
    begun: Option<Begun<'c>>,
}

impl<'c, R, M: Any> Opening<'c, R, M> {
    pub(super) fn new(
        comm: &'c Comm<'c>,
        executor: Executor<'c, 'c>,
        plan: Result<Plan>,
        make: fn(Hold<'c>) -> R,
    ) -> Self {
        Self { comm, executor, plan, mapping: None, make, begun: None }
    }

    /// A shared memory's frames are those of `mapping`, which the storage takes, unless it could not be made.
    #[doc(hidden)]
    pub fn mapped<N>(self, mapping: Result<N>) -> Opening<'c, R, N> {
        let Self { comm, executor, plan, make, begun, .. } = self;
        let plan = plan.and_then(|plan| match mapping {
            Ok(_) => Ok(Plan { is_mapped: true, ..plan }),
            Err(error) => Err(error),
        });
        Opening { comm, executor, plan, mapping: mapping.ok(), make, begun }
    }

    fn begin(&mut self) -> Poll<Result<Begun<'c>>> {
        self.executor.ready()?;
        let comm = self.comm;
        comm.endpoint.extended()?;
        let mut reports = comm.endpoint.lend(comm.size() * size_of::<Report>())?;
        let name = Name { context: comm.context, number: comm.next_collective().1 };
        let mapping = self.mapping.as_mut().map(|it| it as _);
        let part = ready!(comm.endpoint.open_region(
            (name, self.plan),
            (comm.rank, comm.size(), &|rank| comm.in_job(rank)),
            mapping
        ));
        let report =
            self.plan.and_then(|plan| Ok([plan.len as u64, part?.1 as u64])).unwrap_or_default();
        let part = part.map(|(index, _)| index);
        cast_slice_mut::<_, Report>(&mut reports)[comm.rank.index()] = report;
        Poll::Ready(Ok((part, reports)))
    }

    fn finish(&self, index: usize, reports: &[Report]) -> Result<R> {
        let least = (MIN_BUFFER - NOTE_OVERHEAD) as u64;
        let (comm, failed) = (self.comm, reports.iter().position(|&[_, room]| room < least));
        if let Some(rank) = failed {
            comm.endpoint.free_region(index);
            return Err(Error::Unopened { rank: comm.in_job(Rank(rank as u32)) });
        }
        let number = comm.endpoint.with_region(index, |region, _| {
            region.learn(reports);
            region.state.name.number
        });
        Ok((self.make)(Hold { comm, index, number: number.ok_or(FINISHED)? }))
    }
}

impl<'c, R, M: Any> Operation for Opening<'c, R, M> {
    type Value = R;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        &self.comm.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<R>> {
        let begun = match self.begun.take() {
            Some(begun) => begun,
            None => ready!(self.begin()).map_err(|error| self.executor.spoil(error))?,
        };
        // If this fails or is cancelled, others may have succeeded, so the part goes on being served.
        let outcome = ready!(self.executor.advance(turn, &[], &mut self.begun.insert(begun).1));
        let (part, reports) = outcome.and(self.begun.take().ok_or(FINISHED))?;
        Poll::Ready(self.finish(part?, cast_slice(&reports)))
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }

    fn origin(&self) -> Origin {
        self.executor.origin
    }
}

future!([R, M: Any] Opening<'_, R, M>);
