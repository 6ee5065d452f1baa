//! Which ranks of the job a communicator has, and all else that its handles share.
//!
//! The list of ranks is on the heap or in a scratch block, so no table has to be sized for the worst case.

#[cfg(feature = "std")]
use std::sync::Arc;

use super::numbering::Counts;
use crate::Comm;
use crate::endpoint::Lent;
use crate::vocabulary::Rank;
use crate::vocabulary::linking::COMMUNICATORS;

/// Ranks in order. With `std` they are on the heap, and otherwise the first words of a scratch block.
#[cfg(feature = "std")]
pub(crate) struct List<'e>(std::vec::Vec<u32>, core::marker::PhantomData<&'e ()>);
#[cfg(not(feature = "std"))]
pub(crate) struct List<'e>(crate::vocabulary::Block<'e>, usize);

impl<'e> List<'e> {
    /// The first `len` words of `block`.
    pub(crate) fn new(block: Lent<'_, 'e>, len: usize) -> Self {
        #[cfg(feature = "std")]
        return Self(bytemuck::cast_slice(&block[..4 * len]).to_vec(), core::marker::PhantomData);
        #[cfg(not(feature = "std"))]
        Self(block, len)
    }

    #[inline]
    pub(crate) fn ranks(&self) -> &[u32] {
        #[cfg(feature = "std")]
        return &self.0;
        #[cfg(not(feature = "std"))]
        bytemuck::cast_slice(&self.0[..4 * self.1])
    }
}

#[cfg(feature = "std")]
#[derive(Clone)]
pub(super) struct Group<'e> {
    shared: Arc<Shared>,
    /// Its entry in the audit's table, which the last handle frees.
    entry: Option<Arc<usize>>,
    lifetime: core::marker::PhantomData<&'e ()>,
}

#[cfg(feature = "std")]
struct Shared {
    members: Option<std::vec::Vec<u32>>,
    /// Its ranks that are the first on their hosts, if collectives go by that.
    leaders: std::sync::OnceLock<std::vec::Vec<u32>>,
    counts: Counts,
}

#[cfg(feature = "std")]
impl<'e> Group<'e> {
    /// No `members` are all of the job's, in order.
    pub(super) fn new(members: Option<List<'e>>, entry: Option<usize>) -> Self {
        let (members, leaders) = (members.map(|list| list.0), Default::default());
        let shared = Arc::new(Shared { members, leaders, counts: Counts::default() });
        Self { shared, entry: entry.map(Arc::new), lifetime: core::marker::PhantomData }
    }

    pub(super) fn share<'any>(&self) -> Group<'any> {
        Group {
            shared: self.shared.clone(),
            entry: self.entry.clone(),
            lifetime: core::marker::PhantomData,
        }
    }

    #[inline]
    fn members(&self) -> Option<&[u32]> {
        self.shared.members.as_deref()
    }

    #[inline]
    pub(super) fn counts(&self) -> &Counts {
        &self.shared.counts
    }

    /// Gives the entry, if this was the last handle.
    fn release(&mut self) -> Option<usize> {
        Arc::into_inner(self.entry.take()?)
    }
}

#[cfg(not(feature = "std"))]
pub(super) enum Group<'e> {
    Own { members: Option<List<'e>>, counts: Counts, entry: Option<usize> },
    Borrowed { members: Option<&'e [u32]>, counts: &'e Counts },
}

#[cfg(not(feature = "std"))]
impl<'e> Group<'e> {
    pub(super) fn new(members: Option<List<'e>>, entry: Option<usize>) -> Self {
        Self::Own { members, counts: Counts::default(), entry }
    }

    pub(super) fn share(&self) -> Group<'_> {
        Group::Borrowed { members: self.members(), counts: self.counts() }
    }

    fn members(&self) -> Option<&[u32]> {
        match self {
            Self::Own { members, .. } => members.as_ref().map(List::ranks),
            Self::Borrowed { members, .. } => *members,
        }
    }

    pub(super) fn counts(&self) -> &Counts {
        match self {
            Self::Own { counts, .. } => counts,
            Self::Borrowed { counts, .. } => counts,
        }
    }

    fn release(&mut self) -> Option<usize> {
        if let Self::Own { entry, .. } = self { *entry } else { None }
    }
}

impl Drop for Comm<'_> {
    fn drop(&mut self) {
        if let Some(entry) = COMMUNICATORS.keep(self.group.release()) {
            self.endpoint.unregister(entry);
        }
    }
}

/// # Rank translation
impl Comm<'_> {
    /// What this communicator's `rank` is called in `other`, if it is in both. Errors name ranks as
    /// the world's communicator does.
    pub fn translate(&self, rank: Rank, other: &Comm<'_>) -> Option<Rank> {
        self.check_rank(rank).ok().and_then(|()| other.here(self.in_job(rank)))
    }

    /// `rank` must be one of this communicator's.
    #[inline]
    pub(crate) fn in_job(&self, rank: Rank) -> Rank {
        COMMUNICATORS.keep(self.group.members()).map_or(rank, |list| Rank(list[rank.index()]))
    }

    /// The converse of `in_job`.
    #[inline]
    pub(crate) fn here(&self, rank: Rank) -> Option<Rank> {
        match COMMUNICATORS.keep(self.group.members()) {
            None => (rank.0 < self.size).then_some(rank),
            Some(list) => {
                list.iter().position(|&member| member == rank.0).map(|at| Rank(at as u32))
            }
        }
    }

    /// Its ranks that are the first on their hosts, or none if collectives do not go by that.
    #[inline]
    pub(crate) fn leaders(&self) -> &[u32] {
        #[cfg(feature = "std")]
        return self.group.shared.leaders.get().map_or(&[], |leaders| leaders);
        #[cfg(not(feature = "std"))]
        &[]
    }

    /// Finds those, and keeps them if there are several and some have followers.
    pub(crate) fn with_leaders(self) -> Self {
        #[cfg(feature = "std")]
        if self.profile.knows_hosts && !self.profile.has_few_peers(self.size) {
            let host = |rank| self.endpoint.host_of(self.in_job(Rank(rank)));
            let leads = |&rank: &u32| rank == 0 || host(rank) != host(rank - 1);
            let leaders: std::vec::Vec<_> = (0..self.size).filter(leads).collect();
            if (2..self.size()).contains(&leaders.len()) {
                self.group.shared.leaders.get_or_init(|| leaders);
            }
        }
        self
    }
}
