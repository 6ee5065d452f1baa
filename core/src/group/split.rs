//! Making a communicator. Every way to do so is an allgather of each rank's colour and key, which each rank then sorts.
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
        let (mut entries, key) = (self.gather_split_entries(None, 0), i32::try_from(key.into()));
        if key.is_err() {
            entries.forbid(Error::Usage("the key of a split must fit in an `i32`"));
        }
        Splitting::new(self, entries, colour.into(), key.unwrap_or(0))
    }

    /// A collective that gives a communicator of the same ranks, such as a library needs to keep its
    /// messages from its caller's.
    #[track_caller]
    pub fn duplicate(&self) -> Duplicating<'_, 'e> {
        Duplicating(Splitting::new(self, self.gather_split_entries(None, 1), Some(0), 0))
    }

    /// A collective that gives a communicator of the ranks on this rank's host, in their order here.
    /// Ranks are on one host if they listen at one IP address.
    #[track_caller]
    pub fn split_by_host(&self) -> Duplicating<'_, 'e> {
        let host = self.endpoint.host_of(self.position_in_job.job_rank);
        Duplicating(self.split(host, 0))
    }

    /// A communicator of `ranks`, in that order. They all call this with the same list. The others
    /// need not, and get `None` at once if they do.
    #[track_caller]
    pub fn subset<'c>(&'c self, ranks: &'c [Rank]) -> Splitting<'c, 'e> {
        let colour = ranks.contains(&self.rank).then_some(0);
        Splitting::new(self, self.gather_split_entries(Some(ranks), 0), colour, 0)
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
        Splitting::new(self, self.gather_split_entries(listed, terms), colour, key)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SplitEntry {
    pub(super) colour: u32,
    pub(super) key: i32,
    /// What the communicator is to be called if this is its rank 0. 0 if the rank opts out.
    number: u32,
    /// In the job.
    rank: u32,
}

impl Element for SplitEntry {
    const TYPE: ElementType = <[u32; 4]>::TYPE;
}

/// Rearranges the keys once all entries are in. It has two spare words for each.
pub(super) type Arrange<'a> = &'a dyn Fn(&mut [SplitEntry], &mut [u32]);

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

    /// Takes what the communicator will need, and fills in this rank's entry.
    fn begin(&self, spare: usize) -> Result<(Registration<'e>, Lent<'c, 'e>)> {
        self.executor.ready()?;
        let (Comm { endpoint, position_in_job, .. }, (me, voters)) =
            (self.parent, self.executor.rank_and_size());
        let mut block = endpoint.lend(voters * (size_of::<SplitEntry>() + spare))?;
        let registration = endpoint.register()?;
        let number =
            endpoint.name_communicator(position_in_job.job_rank, position_in_job.job_size)?;
        cast_slice_mut(&mut block[..voters * size_of::<SplitEntry>()])[me] = SplitEntry {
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
        let len = self.executor.rank_and_size().1 * size_of::<SplitEntry>();
        let outcome = ready!(self.executor.advance(turn, &[], &mut block[..len]));
        let (registration, mut block) = outcome.and(self.count.take().ok_or(FINISHED))?;
        let (entries, spare) = block.split_at_mut(len);
        let (entries, Some(colour)) = (cast_slice_mut(entries), self.colour) else {
            return Poll::Ready(Ok(None));
        };
        if let Some(arrange) = arrange {
            arrange(entries, cast_slice_mut(spare));
        }
        let (context, size) = tally(entries, colour).ok_or(DISORDER)?;
        let Comm { position_in_job, profile, .. } = *self.parent;
        Poll::Ready(
            Comm::open(
                registration,
                context,
                (position_in_job, profile),
                Some(List::new(block, size)),
            )
            .map(Some),
        )
    }
}

/// Leaves the job's ranks of those with this `colour` in order, as the first words. Returns their
/// context and number.
fn tally(entries: &mut [SplitEntry], colour: u32) -> Option<(Context, usize)> {
    let mut size = 0;
    for at in 0..entries.len() {
        if entries[at].colour == colour && entries[at].number != 0 {
            // The colour's word now keeps the old order, for ties.
            (entries[size], size) = (SplitEntry { colour: at as u32, ..entries[at] }, size + 1);
        }
    }
    entries[..size].sort_unstable_by_key(|entry| (entry.key, entry.colour));
    let context = Context::numbered(entries[..size].first()?.number)?;
    for at in 0..size {
        let rank = entries[at].rank;
        cast_slice_mut::<_, u32>(entries)[at] = rank;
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
