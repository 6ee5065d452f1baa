//! Which ranks of the job a communicator has.

use core::cell::RefMut;

use crate::endpoint::Endpoint;
use crate::wire::frame::Context;
use crate::{Comm, Rank};

/// The job's rank for each of a communicator's.
pub(crate) enum Members<'e> {
    /// The same.
    All,
    Listed(RefMut<'e, [u32]>),
    Borrowed(&'e [u32]),
}

impl Members<'_> {
    #[inline]
    pub(crate) fn list(&self) -> Option<&[u32]> {
        match self {
            Self::All => None,
            Self::Listed(list) => Some(list),
            Self::Borrowed(list) => Some(list),
        }
    }
}

/// An entry of the engine's table of communicators, which is freed when this is dropped.
pub(crate) struct Place<'e> {
    pub(crate) endpoint: &'e dyn Endpoint,
    pub(crate) entry: usize,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.endpoint.engine(|machine| machine.free_communicator(self.entry));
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
        self.members.list().map_or(rank, |list| Rank(list[rank.index()]))
    }

    /// The converse of `in_job`.
    #[inline]
    pub(crate) fn here(&self, rank: Rank) -> Option<Rank> {
        match self.members.list() {
            None => (rank.0 < self.size).then_some(rank),
            Some(list) => {
                list.iter().position(|&member| member == rank.0).map(|at| Rank(at as u32))
            }
        }
    }

    /// The same ranks, with messages of another kind.
    pub(crate) fn in_context(&self, context: Context) -> Comm<'_> {
        let Self { endpoint, rank, size, profile, .. } = *self;
        let [members, leaders] = [&self.members, &self.leaders]
            .map(|ranks| ranks.list().map_or(Members::All, Members::Borrowed));
        Comm { endpoint, context, rank, size, profile, members, leaders, _place: None }
    }
}
