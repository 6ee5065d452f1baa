//! Who has applied, and which rank each is to be.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use convoke_core::internals::Listener;
use convoke_core::{Cause, Rank};
use mio::Token;

#[derive(Clone, Copy)]
pub(super) struct Applicant {
    pub(super) visitor: Token,
    pub(super) listener: Listener,
    pub(super) rejoins: bool,
}

pub(super) struct Places {
    size: u32,
    /// The ranks below this are the launcher's own.
    local: u32,
    named: BTreeMap<Rank, Applicant>,
    /// Those who take any rank. They get theirs in this order, so a board tends to keep its own.
    open: BTreeMap<SocketAddr, Applicant>,
    /// Where each applicant is listed: under its rank, or else under its address.
    by_address: BTreeMap<SocketAddr, Option<Rank>>,
    by_visitor: BTreeMap<Token, SocketAddr>,
}

impl Places {
    pub(super) fn new(size: u32, local: u32) -> Self {
        let (named, open, by_address, by_visitor) = Default::default();
        Self { size, local, named, open, by_address, by_visitor }
    }

    pub(super) fn holds(&self, visitor: Token) -> bool {
        self.by_visitor.contains_key(&visitor)
    }

    pub(super) fn withdraw(&mut self, visitor: Token) {
        let Some(address) = self.by_visitor.remove(&visitor) else { return };
        match self.by_address.remove(&address).flatten() {
            Some(rank) => self.named.remove(&rank),
            None => self.open.remove(&address),
        };
    }

    /// The visitor that has applied with `address`.
    pub(super) fn listening_at(&self, address: SocketAddr) -> Option<Token> {
        let applicant = match self.by_address.get(&address)? {
            Some(rank) => self.named.get(rank),
            None => self.open.get(&address),
        };
        applicant.map(|applicant| applicant.visitor)
    }

    /// Only one that `is_near` may be a rank of the launcher's.
    pub(super) fn apply(
        &mut self,
        rank: Option<Rank>,
        applicant: Applicant,
        is_near: bool,
    ) -> Result<(), Cause> {
        let (address, first) = (applicant.listener.address, if is_near { 0 } else { self.local });
        match rank {
            Some(rank)
                if (first..self.size).contains(&rank.0) && !self.named.contains_key(&rank) =>
            {
                self.named.insert(rank, applicant)
            }
            None if self.local < self.size => self.open.insert(address, applicant),
            _ => return Err(Cause::Dismissed),
        };
        self.by_address.insert(address, rank);
        self.by_visitor.insert(applicant.visitor, address);
        Ok(())
    }

    fn local_applicants(&self) -> usize {
        self.named.range(..Rank(self.local)).count()
    }

    /// Whether a job is under way: boards apply for the next one as soon as they can.
    pub(super) fn have_begun(&self) -> bool {
        let first = self.named.keys().next();
        first.is_some_and(|rank| rank.0 < self.local)
            || self.local == 0 && !self.by_visitor.is_empty()
    }

    /// How many more must apply. `None` while a rank of the launcher's has not.
    pub(super) fn lacking(&self) -> Option<usize> {
        let local = self.local as usize;
        (self.named.len() >= local && self.local_applicants() == local)
            .then(|| (self.size as usize).saturating_sub(self.by_visitor.len()))
    }

    /// The ranks that nobody has asked for.
    pub(super) fn unnamed(&self) -> impl Iterator<Item = Rank> {
        (0..self.size).map(Rank).filter(|rank| !self.named.contains_key(rank))
    }

    /// The first rank that nobody would be.
    pub(super) fn first_missing(&self) -> Rank {
        let takers = if self.lacking().is_some() { self.open.len() } else { 0 };
        self.unnamed().nth(takers).unwrap_or_default()
    }

    /// Empties the list. If nobody is lacking they come in rank order, and then any that are over.
    pub(super) fn take(&mut self) -> Vec<Applicant> {
        let Self { size, named, open, .. } =
            std::mem::replace(self, Self::new(self.size, self.local));
        let mut open = open.into_values();
        let mut all: Vec<_> = (0..size)
            .filter_map(|rank| named.get(&Rank(rank)).copied().or_else(|| open.next()))
            .collect();
        all.extend(open);
        all
    }
}
