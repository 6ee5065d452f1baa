//! Making a communicator. Every way to do so is an allgather of ballots, which each rank then sorts.
//!
//! Each rank proposes a number for the communicator, and that of the new rank 0 is used. A rank counts its proposals up
//! in steps of the job's size, so communicators that are made at the same time cannot get the same number. A mask of
//! free numbers would let a new communicator inherit a dropped one's leftover messages. The numbers wrap round after
//! 2²⁹ divided by the job's size.

use core::task::{Poll, ready};

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use crate::collective::Executor;
use crate::comm::{Comm, DISORDER, List};
use crate::endpoint::{Lent, Registration};
use crate::operations::{CommPort, Operation, Turn, future};
use crate::vocabulary::{Context, Element, ElementType, Error, FINISHED, Origin, Rank, Result};

/// # New communicators
///
/// A communicator's messages and collectives never meet another's, and those of several may be in
/// progress together. Dropping it frees its place, and needs no other rank.
/// It may outlive the communicator that it was made from.
///
/// Each takes one of the limit `communicators`. Making it needs a scratch block of 16 bytes for each rank that takes
/// part. On a board it keeps that block, unless it has all the job's ranks in order.
impl<'e> Comm<'e> {
    /// A collective that puts the ranks of each `colour` into a communicator of their own, ordered
    /// by `key` and then by their rank here. A rank that gives `None` is in none.
    #[track_caller]
    pub fn split(&self, colour: impl Into<Option<u32>>, key: impl Into<i64>) -> Splitting<'_, 'e> {
        let (mut ballots, key) = (self.ballots(None, 0), i32::try_from(key.into()));
        if key.is_err() {
            ballots.forbid(Error::Usage("the key of a split must fit in an `i32`"));
        }
        Splitting::new(self, ballots, colour.into(), key.unwrap_or(0))
    }

    /// A collective that gives a communicator of the same ranks, such as a library needs to keep its
    /// messages from its caller's.
    #[track_caller]
    pub fn duplicate(&self) -> Duplicating<'_, 'e> {
        Duplicating(Splitting::new(self, self.ballots(None, 1), Some(0), 0))
    }

    /// A collective that gives a communicator of the ranks on this rank's host, in their order here.
    /// Ranks are on one host if they listen at one IP address.
    #[track_caller]
    pub fn split_by_host(&self) -> Duplicating<'_, 'e> {
        let host = self.endpoint.host_of(self.lineage.job_rank);
        Duplicating(self.split(host, 0))
    }

    /// A communicator of `ranks`, in that order. They all call this with the same list. The others
    /// need not, and get `None` at once if they do.
    #[track_caller]
    pub fn subset<'c>(&'c self, ranks: &'c [Rank]) -> Splitting<'c, 'e> {
        let colour = ranks.contains(&self.rank).then_some(0);
        Splitting::new(self, self.ballots(Some(ranks), 0), colour, 0)
    }
}

#[cfg(feature = "std")]
impl<'e> Comm<'e> {
    /// A split of all ranks or of those `listed`, on which all must have the same `terms`.
    pub(crate) fn split_on<'c>(
        &'c self,
        listed: Option<&'c [Rank]>,
        terms: u32,
        (colour, key): (Option<u32>, i32),
    ) -> Splitting<'c, 'e> {
        Splitting::new(self, self.ballots(listed, terms), colour, key)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Ballot {
    pub(super) colour: u32,
    pub(super) key: i32,
    /// What the communicator is to be called if this is its rank 0. 0 if the rank opts out.
    number: u32,
    /// In the job.
    rank: u32,
}

impl Element for Ballot {
    const TYPE: ElementType = <[u32; 4]>::TYPE;
}

/// Rearranges the keys once all ballots are in. It has two spare words for each.
pub(super) type Arrange<'a> = &'a dyn Fn(&mut [Ballot], &mut [u32]);

/// A communicator in the making, from [`Comm::split`] or [`Comm::subset`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Splitting<'c, 'e> {
    pub(super) parent: &'c Comm<'e>,
    pub(super) executor: Executor<'c, 'c>,
    colour: Option<u32>,
    pub(super) key: i32,
    count: Option<(Registration<'e>, Lent<'c, 'e>)>,
}

impl<'c, 'e> Splitting<'c, 'e> {
    pub(super) fn new(
        parent: &'c Comm<'e>,
        executor: Executor<'c, 'c>,
        colour: Option<u32>,
        key: i32,
    ) -> Self {
        Self { parent, executor, colour, key, count: None }
    }

    /// Takes what the communicator will need, and fills in this rank's ballot.
    fn begin(&self, spare: usize) -> Result<(Registration<'e>, Lent<'c, 'e>)> {
        self.executor.ready()?;
        let (Comm { endpoint, lineage, .. }, (me, voters)) =
            (self.parent, self.executor.rank_and_size());
        let mut block = endpoint.lend(voters * (size_of::<Ballot>() + spare))?;
        let registration = endpoint.register()?;
        let number = endpoint.name_communicator(lineage.job_rank, lineage.job_size)?;
        cast_slice_mut(&mut block[..voters * size_of::<Ballot>()])[me] = Ballot {
            colour: self.colour.unwrap_or(0),
            key: self.key,
            number: self.colour.map_or(0, |_| number),
            rank: self.parent.in_job(self.parent.rank).0,
        };
        Ok((registration, block))
    }

    pub(super) fn advance_with(
        &mut self,
        turn: &Turn<'_>,
        arrange: Option<Arrange<'_>>,
    ) -> Poll<Result<Option<Comm<'e>>>> {
        let count = self.count.take().map_or_else(|| self.begin(arrange.map_or(0, |_| 8)), Ok);
        let (_, block) = self.count.insert(count.map_err(|error| self.executor.refuse(error))?);
        let len = self.executor.rank_and_size().1 * size_of::<Ballot>();
        let outcome = ready!(self.executor.advance(turn, &[], &mut block[..len]));
        let (registration, mut block) = outcome.and(self.count.take().ok_or(FINISHED))?;
        let (ballots, spare) = block.split_at_mut(len);
        let (ballots, Some(colour)) = (cast_slice_mut(ballots), self.colour) else {
            return Poll::Ready(Ok(None));
        };
        if let Some(arrange) = arrange {
            arrange(ballots, cast_slice_mut(spare));
        }
        let (context, size) = tally(ballots, colour).ok_or(DISORDER)?;
        let Comm { lineage, profile, .. } = *self.parent;
        Poll::Ready(
            Comm::open(registration, context, (lineage, profile), Some(List::new(block, size)))
                .map(Some),
        )
    }
}

/// Leaves the job's ranks of those with this `colour` in order, as the first words. Returns their
/// context and number.
fn tally(ballots: &mut [Ballot], colour: u32) -> Option<(Context, usize)> {
    let mut size = 0;
    for at in 0..ballots.len() {
        if ballots[at].colour == colour && ballots[at].number != 0 {
            // The colour's word now keeps the old order, for ties.
            (ballots[size], size) = (Ballot { colour: at as u32, ..ballots[at] }, size + 1);
        }
    }
    ballots[..size].sort_unstable_by_key(|ballot| (ballot.key, ballot.colour));
    let context = Context::numbered(ballots[..size].first()?.number)?;
    for at in 0..size {
        let rank = ballots[at].rank;
        cast_slice_mut::<_, u32>(ballots)[at] = rank;
    }
    Some((context, size))
}

impl<'c, 'e> Operation for Splitting<'c, 'e> {
    type Value = Option<Comm<'e>>;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        &self.parent.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        self.advance_with(turn, None)
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }

    fn origin(&self) -> Origin {
        self.executor.origin
    }
}

future!([] Splitting<'_, '_>);

/// A communicator in the making, from [`Comm::duplicate`] or [`Comm::split_by_host`], which leave
/// no rank out.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Duplicating<'c, 'e>(Splitting<'c, 'e>);

impl<'c, 'e> Operation for Duplicating<'c, 'e> {
    type Value = Comm<'e>;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Comm<'e>>> {
        Poll::Ready(ready!(self.0.advance(turn))?.ok_or(FINISHED))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn origin(&self) -> Origin {
        self.0.origin()
    }
}

future!([] Duplicating<'_, '_>);
