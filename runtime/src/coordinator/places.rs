//! Who has applied, and which rank each is to be.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;

use convoke_core::internals::Listener;
use convoke_core::{Cause, Rank};
use mio::Token;

#[derive(Clone, Copy)]
pub(super) struct Applicant {
    pub(super) client: Token,
    pub(super) listener: Listener,
    /// If the job can be rejoined: the seconds after which it would start with a majority, or 0.
    pub(super) rejoins: Option<u16>,
}

pub(super) struct RankAssignment {
    size: u32,
    /// The ranks below this are the launcher's own.
    local: u32,
    /// Those below this are its own, or on its serial lines.
    reserved: u32,
    named: BTreeMap<Rank, Applicant>,
    /// Those who take any rank. They get theirs in this order, so a board tends to keep its own.
    open: BTreeMap<SocketAddr, Applicant>,
    /// Where each applicant is listed: under its rank, or else under its address.
    by_address: BTreeMap<SocketAddr, Option<Rank>>,
    by_client: BTreeMap<Token, SocketAddr>,
}

impl RankAssignment {
    pub(super) fn new(size: u32, local: u32, reserved: u32) -> Self {
        let (named, open, by_address, by_client) = Default::default();
        Self { size, local, reserved, named, open, by_address, by_client }
    }

    pub(super) fn holds(&self, client: Token) -> bool {
        self.by_client.contains_key(&client)
    }

    pub(super) fn withdraw(&mut self, client: Token) {
        let Some(address) = self.by_client.remove(&client) else { return };
        match self.by_address.remove(&address).flatten() {
            Some(rank) => self.named.remove(&rank),
            None => self.open.remove(&address),
        };
    }

    /// The client that has applied with `address`.
    pub(super) fn listening_at(&self, address: SocketAddr) -> Option<Token> {
        let applicant = match self.by_address.get(&address)? {
            Some(rank) => self.named.get(rank),
            None => self.open.get(&address),
        };
        applicant.map(|applicant| applicant.client)
    }

    /// It may be any of the ranks that it is `allowed`.
    pub(super) fn apply(
        &mut self,
        rank: Option<Rank>,
        applicant: Applicant,
        allowed: Range<u32>,
    ) -> Result<(), Cause> {
        let address = applicant.listener.address();
        match rank {
            Some(rank) if allowed.contains(&rank.0) && !self.named.contains_key(&rank) => {
                self.named.insert(rank, applicant)
            }
            None if self.reserved < self.size => self.open.insert(address, applicant),
            _ => return Err(Cause::Dismissed),
        };
        self.by_address.insert(address, rank);
        self.by_client.insert(applicant.client, address);
        Ok(())
    }

    fn local_applicants(&self) -> usize {
        self.named.range(..Rank(self.local)).count()
    }

    /// Whether a job is under way: boards apply for the next one as soon as they can.
    pub(super) fn have_begun(&self) -> bool {
        let first = self.named.keys().next();
        first.is_some_and(|rank| rank.0 < self.local)
            || self.local == 0 && !self.by_client.is_empty()
    }

    /// How many more must apply. `None` while a rank of the launcher's has not.
    pub(super) fn lacking(&self) -> Option<usize> {
        let local = self.local as usize;
        (self.named.len() >= local && self.local_applicants() == local)
            .then(|| self.unfilled_ranks().count())
    }

    /// The ranks that nobody would be.
    fn unfilled_ranks(&self) -> impl Iterator<Item = Rank> {
        let mut takers = 0..self.open.len();
        self.unnamed().filter(move |rank| rank.0 < self.reserved || takers.next().is_none())
    }

    /// The least time after which an applicant would start with a majority.
    pub(super) fn majority_after(&self) -> Option<u16> {
        let all = self.named.values().chain(self.open.values());
        all.filter_map(|applicant| applicant.rejoins).filter(|&seconds| seconds > 0).min()
    }

    /// The ranks that nobody has asked for.
    pub(super) fn unnamed(&self) -> impl Iterator<Item = Rank> {
        (0..self.size).map(Rank).filter(|rank| !self.named.contains_key(rank))
    }

    pub(super) fn first_missing(&self) -> Rank {
        self.unfilled_ranks().next().unwrap_or_default()
    }

    /// Empties the list. They come in rank order, and then any that are over.
    pub(super) fn take(&mut self) -> Vec<Option<Applicant>> {
        let Self { size, reserved, named, open, .. } =
            std::mem::replace(self, Self::new(self.size, self.local, self.reserved));
        let mut open = open.into_values();
        let mut holder = |rank| {
            named.get(&Rank(rank)).copied().or_else(|| (rank >= reserved).then(|| open.next())?)
        };
        let mut all: Vec<_> = (0..size).map(&mut holder).collect();
        all.extend(open.map(Some));
        all
    }
}
