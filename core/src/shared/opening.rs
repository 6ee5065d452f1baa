//! Opening a region: each rank makes its part, and an allgather tells all how that went.

use core::any::Any;
use core::cell::RefMut;
use core::task::{Poll, ready};

use bytemuck::{cast_slice, cast_slice_mut};

use super::operations::Handle;
use super::{Plan, Region};
use crate::collective::Executor;
use crate::endpoint::Endpoint;
use crate::engine::Ticket;
use crate::operation::{FINISHED, Turn, future};
use crate::transport::Layout;
use crate::wire::note::NOTE_OVERHEAD;
use crate::{Comm, Error, Operation, Rank, Result};

/// A rank's elements, and the longest payload that it takes: none if it has no part.
type Report = [u64; 2];

/// This rank's part, and the reports.
type Begun<'c> = (Result<usize>, RefMut<'c, [u8]>);

/// A [`Window`](super::Window) or a [`Memory`](super::Memory) in the making.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Opening<'c, R, M = ()> {
    comm: &'c Comm<'c>,
    executor: Executor<'c, 'c>,
    plan: Result<Plan>,
    mapping: Option<M>,
    make: fn(Handle<'c>) -> R,
    begun: Option<Begun<'c>>,
}

impl<'c, R, M: Any> Opening<'c, R, M> {
    pub(super) fn new(
        comm: &'c Comm<'c>,
        executor: Executor<'c, 'c>,
        plan: Result<Plan>,
        make: fn(Handle<'c>) -> R,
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
        let (comm, mut part, mut report) = (self.comm, Err(FINISHED), [0; 2]);
        let reports = comm.endpoint.blocks().lend(comm.size() * size_of::<Report>());
        let mut reports = reports.map_err(Error::Exhausted)?;
        ready!(comm.endpoint.poll_region(&mut Ticket::Unstarted, &mut |machine, _| {
            part = self.plan.and_then(|plan| {
                let index =
                    machine.open_region(comm, plan, self.mapping.as_mut().map(|it| it as _))?;
                report = [plan.len as u64, machine.note_room() as u64];
                Ok(index)
            });
            Poll::Ready(Ok(()))
        }))?;
        cast_slice_mut::<_, Report>(&mut reports)[comm.rank.index()] = report;
        Poll::Ready(Ok((part, reports)))
    }

    fn finish(&self, index: usize, reports: &[Report]) -> Result<R> {
        let least = (Layout::MIN_BUFFER - NOTE_OVERHEAD) as u64;
        let (comm, failed) = (self.comm, reports.iter().position(|&[_, room]| room < least));
        if let Some(rank) = failed {
            comm.endpoint.engine(|machine| machine.free_region(index));
            return Err(Error::Unopened { rank: comm.in_job(Rank(rank as u32)) });
        }
        let number = comm.endpoint.engine(|machine| {
            machine.with_region(index, |region, _| {
                region.learn(reports);
                region.state.name.number
            })
        });
        Ok((self.make)(Handle { comm, index, number: number.ok_or(FINISHED)? }))
    }
}

impl Region<'_> {
    pub(super) fn learn(&mut self, reports: &[Report]) {
        self.state.chunk = reports.iter().map(|&[_, room]| room).min().unwrap_or(0) as usize;
        self.members.iter_mut().zip(reports).for_each(|(member, &[len, _])| member.len = len);
    }
}

impl<'c, R, M: Any> Operation for Opening<'c, R, M> {
    type Value = R;
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.comm.endpoint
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
}

future!([R, M: Any] Opening<'_, R, M>);
