//! Opening a region: each rank makes its part, and an allgather tells all how that went.
//!
//! A rank that has no room may have dropped regions that are not freed yet. Then all ask their managers, and try again.
//! By the second allgather every manager has heard from all, so the third attempt is the last.

use core::any::Any;
use core::task::{Poll, ready};

use bytemuck::{cast_slice, cast_slice_mut};

use super::Plan;
use super::operations::{Hold, Run};
use crate::collective::Executor;
use crate::operations::{CommPort, FINISHED, Turn, future};
use crate::region::Report;
use crate::region::task::Goal;
use crate::vocabulary::{Block, Kind, Origin};
use crate::wire::frame::MIN_BUFFER;
use crate::wire::one_sided::{MESSAGE_OVERHEAD, Name};
use crate::{Comm, Error, Operation, Rank, Result};

const ATTEMPTS: u8 = 3;

/// The region's name, this rank's part, and the reports.
type Begun<'c> = (Name, Part<'c>, Block<'c>);
type Part<'c> = Result<(Hold<'c>, Report)>;

/// A [`Window`](super::Window) or a [`Memory`](super::Memory) in the making.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Opening<'c, R, M = ()> {
    comm: &'c Comm<'c>,
    executor: Executor<'c, 'c>,
    terms: (Kind, u32),
    plan: Result<Plan>,
    mapping: Option<M>,
    make: fn(Hold<'c>) -> R,
    attempts: u8,
    /// The region's name, and what has come of the attempt before.
    former: Option<(Name, Part<'c>)>,
    releasing: Option<Run<'c>>,
    begun: Option<Begun<'c>>,
}

impl<'c, R, M: Any> Opening<'c, R, M> {
    /// All ranks must have the same `terms`.
    #[track_caller]
    pub(super) fn new(
        comm: &'c Comm<'c>,
        terms: (Kind, u32),
        plan: Result<Plan>,
        make: fn(Hold<'c>) -> R,
    ) -> Self {
        let executor = comm.reports(terms.0, terms.1);
        Self {
            comm,
            executor,
            terms,
            plan,
            mapping: None,
            make,
            attempts: 1,
            former: None,
            releasing: None,
            begun: None,
        }
    }

    /// A shared memory's frames or a window's part are those of `mapping`, which the storage takes, unless it could not be made.
    #[doc(hidden)]
    pub fn mapped<N>(self, mapping: Result<N>) -> Opening<'c, R, N> {
        let Self { comm, executor, terms, plan, make, attempts, former, releasing, begun, .. } =
            self;
        let plan = plan.and_then(|plan| match mapping {
            Ok(_) => Ok(Plan { is_mapped: true, ..plan }),
            Err(error) => Err(error),
        });
        Opening {
            comm,
            executor,
            terms,
            plan,
            mapping: mapping.ok(),
            make,
            attempts,
            former,
            releasing,
            begun,
        }
    }

    /// Goes on to the next region that has been dropped, from this index on.
    fn release_from(&mut self, first: usize) {
        let endpoint = &self.comm.endpoint;
        self.releasing = endpoint
            .next_dropped_region(first)
            .map(|index| Run::new(endpoint, index, Goal::Release));
    }

    fn begin(&mut self, turn: &Turn<'_>) -> Poll<Result<Begun<'c>>> {
        self.executor.ready()?;
        while let Some(run) = &mut self.releasing {
            // It fails if the region is gone.
            let (_, index) = (ready!(run.advance(&turn.followed(), &[], &mut [])), run.index);
            self.release_from(index + 1);
        }
        let comm = self.comm;
        comm.endpoint.extended()?;
        let mut reports = comm.endpoint.lend(comm.size() * size_of::<[u64; 2]>())?;
        let (name, part) = match self.former.take() {
            Some((name, Ok(part))) => (name, Ok(part)),
            former => {
                let name = former.map_or(
                    Name { context: comm.context, number: comm.next_collective().1 },
                    |it| it.0,
                );
                (name, ready!(self.make_part(name)))
            }
        };
        let report = part.as_ref().map(|(_, report)| *report).unwrap_or_else(|error| {
            let has_hope = matches!(error, Error::Exhausted(_))
                && comm.endpoint.next_dropped_region(0).is_some();
            Report { place: has_hope.into(), ..Report::default() }
        });
        cast_slice_mut(&mut reports)[comm.rank.index()] = report.packed();
        Poll::Ready(Ok((name, part, reports)))
    }

    fn make_part(&mut self, name: Name) -> Poll<Part<'c>> {
        let (comm, mapping) = (self.comm, self.mapping.as_mut().map(|it| it as _));
        let in_job: &dyn Fn(_) -> _ = &|rank| comm.in_job(rank);
        let hold = |index| Hold {
            comm,
            index,
            number: None,
            #[cfg(feature = "std")]
            nearby: None,
        };
        comm.endpoint
            .open_region((name, self.plan), (comm.rank, comm.size(), in_job), mapping)
            .map_ok(|(index, report)| (hold(index), report))
    }

    /// Gives nothing if it is to try again.
    fn finish(
        &mut self,
        (name, part): (Name, Part<'c>),
        reports: &[[u64; 2]],
    ) -> Result<Option<R>> {
        let has_failed = |report: &Report| report.room < MIN_BUFFER - MESSAGE_OVERHEAD;
        let (comm, all) = (self.comm, || reports.iter().map(Report::of));
        let Some(rank) = all().position(|report| has_failed(&report)) else {
            let (mut hold, _) = part?;
            comm.endpoint.learn_reports(hold.index, reports);
            hold.number = Some(name.number);
            #[cfg(feature = "std")]
            comm.endpoint
                .with_region(hold.index, |region, _| hold.nearby = region.nearby().cloned());
            return Ok(Some((self.make)(hold)));
        };
        if self.attempts == ATTEMPTS || all().filter(has_failed).any(|report| report.place != 1) {
            part?.0.free();
            crate::vocabulary::linking::ONE_SIDED.link();
            return Err(Error::Unopened { rank: comm.in_job(Rank(rank as u32)) });
        }
        let origin = self.executor.origin;
        self.executor = comm.reports(self.terms.0, self.terms.1);
        (self.executor.origin, self.attempts) = (origin, self.attempts + 1);
        self.former = Some((name, part));
        self.release_from(0);
        Ok(None)
    }
}

impl<'c, R, M: Any> Operation for Opening<'c, R, M> {
    type Value = R;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        &self.comm.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<R>> {
        loop {
            let begun = match self.begun.take() {
                Some(begun) => begun,
                None => ready!(self.begin(turn)).map_err(|error| self.executor.poison(error))?,
            };
            // If this fails or is cancelled, others may have succeeded, so the part is only dropped.
            let outcome = ready!(self.executor.advance(turn, &[], &mut self.begun.insert(begun).2));
            let (name, part, reports) = outcome.and(self.begun.take().ok_or(FINISHED))?;
            if let Some(opened) = self.finish((name, part), cast_slice(&reports))? {
                return Poll::Ready(Ok(opened));
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }

    fn origin(&self) -> Origin {
        self.executor.origin
    }
}

future!([R, M: Any] Opening<'_, R, M>);
