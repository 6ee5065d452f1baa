//! A proxy's collectives. No member leaves one before all have entered it, which the standard allows of any, and which
//! shows every deadlock that comes from their order.

use std::collections::BTreeMap;

use convoke::{Comm, Rank, Tag};
use convoke_runtime::check_protocol::Collective;

use super::clock::Clock;
use super::proxy::{Proxy, Result, hash};
use super::requests::Part;
use super::trace::Finding;

/// A context, and how many collectives it has had before.
pub(super) type Key = (u32, u32);

pub(super) struct Entry {
    rank: u32,
    call: String,
    collective: Collective,
    clock: Clock,
    digest: u32,
}

/// The members that have entered each collective, and how many have left it.
pub(super) type OpenCollectives = BTreeMap<Key, (Vec<Entry>, usize)>;

impl Entry {
    /// What is wrong with the blocks that go from this rank to the `other`.
    fn compare_blocks(&self, other: &Self) -> Option<String> {
        let sent = self.collective.sends.iter().filter(|(to, _)| *to == other.rank);
        let received = other.collective.receives.iter().filter(|(from, _)| *from == self.rank);
        let ((to, sent), (from, received)) =
            sent.zip(received).find(|(a, b)| !a.1.agrees_with(&b.1))?;
        Some(format!(
            "rank {from} sends {} where rank {to} receives {}",
            sent.words, received.words
        ))
    }

    fn compare(&self, other: &Self) -> Option<String> {
        let [own, theirs] = [self, other].map(|entry| &entry.collective);
        let differ = |what: &str, first: &str, second: &str| {
            format!(
                "the {what} is {first} at rank {}, and {second} at rank {}",
                self.rank, other.rank
            )
        };
        let terms = own.terms.iter().zip(&theirs.terms).find(|(first, second)| first != second);
        let operands = own.operands.as_ref().zip(theirs.operands.as_ref());
        let operands = operands.filter(|(first, second)| !first.agrees_with(second));
        (terms.map(|((what, first), (_, second))| differ(what, first, second)))
            .or(operands.map(|(first, second)| differ("operand", &first.words, &second.words)))
            .or_else(|| self.compare_blocks(other))
            .or_else(|| other.compare_blocks(self))
    }
}

impl Proxy<'_> {
    /// Compares the call with those of the members that have entered before. Gives the other members.
    fn enter(&mut self, collective: Collective) -> Result<(Key, Vec<Rank>)> {
        let count = self.collectives.entry(collective.context).or_default();
        let key = (collective.context, std::mem::replace(count, *count + 1));
        let others = collective
            .members
            .iter()
            .copied()
            .filter(|&rank| rank != self.rank)
            .map(Rank)
            .collect();
        let own = Entry {
            rank: self.rank,
            call: self.call.clone(),
            collective,
            digest: self.digest,
            clock: self.clock.clone(),
        };
        let open_collectives = &mut *self.run.open_collectives.borrow_mut();
        let (entries, _) = open_collectives.entry(key).or_default();
        for other in entries.iter().chain([&own]) {
            let [first, second] = if other.rank < own.rank { [other, &own] } else { [&own, other] };
            if let Some(words) = first.compare(second) {
                let both =
                    [first, second].map(|it| format!("\n  rank {} calls {}", it.rank, it.call));
                let calls = both[usize::from(first.rank == second.rank)..].concat();
                return Err(Finding::Fault(format!("a collective does not match: {words}{calls}")));
            }
        }
        entries.push(own);
        Ok((key, others))
    }

    /// The real calls are all made within the step in which the last member enters, so their faults are found in that step.
    fn perform_if_last(&self, key: &Key) -> Result<()> {
        let entries = &self.run.open_collectives.borrow()[key].0;
        if entries.len() < entries[0].collective.members.len() {
            return Ok(());
        }
        self.processes.perform(
            entries.iter().flat_map(|entry| entry.collective.performers.iter().copied()).collect(),
        )
    }

    /// All have entered it.
    pub(super) fn leave(&mut self, key: &Key) {
        let open_collectives = &mut *self.run.open_collectives.borrow_mut();
        let (entries, left) = open_collectives.get_mut(key).expect("it has been entered");
        let own = entries.iter().find(|entry| entry.rank == self.rank);
        let sources = own.and_then(|own| own.collective.sources.as_ref());
        let before =
            entries.iter().filter(|entry| sources.is_none_or(|all| all.contains(&entry.rank)));
        before.for_each(|entry| self.clock.join(&entry.clock));
        self.learn(
            entries
                .iter()
                .fold(0u32, |sum, entry| sum.wrapping_add(hash((entry.rank, entry.digest)))),
        );
        *left += 1;
        if *left == entries.len() {
            open_collectives.remove(key);
        }
    }

    /// Its messages are kept apart from the program's.
    fn channel(&self, (context, count): Key) -> (Comm<'static>, Tag) {
        (self.within(!context), Tag(count))
    }

    /// The first member hears from all others, and then tells them. Synchronous sends leave the checker no choice.
    pub(super) async fn meet(&mut self, collective: Collective) -> Result<()> {
        let leader = Rank(collective.members[0]);
        let (key, others) = self.enter(collective)?;
        self.perform_if_last(&key)?;
        let (comm, tag) = self.channel(key);
        if leader.0 == self.rank {
            for &other in &others {
                comm.recv(other, tag, &mut [0u32]).await?;
            }
            self.leave(&key);
            for &other in &others {
                comm.ssend(other, tag, &[self.digest]).await?;
            }
        } else {
            comm.ssend(leader, tag, &[self.digest]).await?;
            comm.recv(leader, tag, &mut [0u32]).await?;
            self.leave(&key);
        }
        Ok(())
    }

    /// Each member tells every other, since none may have to wait for a leader's next call.
    pub(super) fn start_collective(&mut self, collective: Collective) -> Result<(Key, Vec<Part>)> {
        let (key, others) = self.enter(collective)?;
        let (comm, tag) = self.channel(key);
        let digest = [self.digest];
        let tell = |&other: &Rank| {
            comm.start((), async move |comm, ()| {
                comm.ssend(other, tag, &digest).await.map(|()| None)
            })
        };
        let hear = |&other: &Rank| {
            comm.start((), async move |comm, ()| {
                comm.recv(other, tag, &mut [0u32]).await.map(|_| None)
            })
        };
        self.detached.extend(others.iter().map(tell));
        Ok((key, others.iter().map(hear).collect()))
    }
}
