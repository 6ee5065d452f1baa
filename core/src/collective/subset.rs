//! Some ranks of a communicator, who run a collective without the others.

use crate::vocabulary::linking::SUBSETS;
use crate::vocabulary::{Call, checksum};
use crate::{Comm, Error, Rank, Result};

#[derive(Clone, Copy)]
pub(crate) struct Subset<'a> {
    /// A root that is not listed comes first.
    first: Option<Rank>,
    listed: &'a [Rank],
}

impl<'a> Subset<'a> {
    pub(super) fn new(comm: &Comm<'_>, root: Option<Rank>, listed: &'a [Rank]) -> Result<Self> {
        SUBSETS.link();
        listed.iter().chain(&root).try_for_each(|&rank| comm.check_rank(rank))?;
        let repeats = |at: usize| listed[..at].contains(&listed[at]);
        if !listed.is_sorted_by(|a, b| a < b) && (0..listed.len()).any(repeats) {
            return Err(Error::Usage("a rank is listed twice"));
        }
        Ok(Self { first: root.filter(|root| !listed.contains(root)), listed })
    }

    pub(super) fn ranks(self) -> impl Iterator<Item = Rank> {
        self.first.into_iter().chain(self.listed.iter().copied())
    }

    pub(super) fn get(self, index: usize) -> Rank {
        self.ranks().nth(index).unwrap_or_default()
    }

    /// Its messages' tag. Ranks that differ in the list or the root never meet.
    pub(super) fn tag(self, call: Call) -> u32 {
        checksum(
            [call.kind as usize, call.root as usize]
                .into_iter()
                .chain(self.ranks().map(Rank::index)),
        )
    }
}
