//! Windows and shared memories: which accesses race, and which conflict with nothing to order them.
//!
//! The engines carry an access out at once. A program without conflicts cannot tell that from any later time. So only the
//! order of atomic accesses and of requests for locks is varied.

use std::collections::BTreeSet;

use convoke_core::internals::{AccessKind, RegionAccess as Access};

use super::setup::digest;
use super::state::{Abort, Member, Past, State};
use super::step::{Id, Ranks};
use super::verdict::{Assumption, Fault};

#[derive(Default)]
pub(super) struct Regions {
    log: Vec<Entry>,
    /// Of the accesses so far, each with those that it has come after.
    pub(super) hash: u64,
    /// What the next poll is about, and a hash of its operands.
    pub(super) polled: Option<(Access, u64)>,
    /// The operation that has last given its result.
    pub(super) ended: Option<Id>,
}

struct Entry {
    id: Id,
    access: Access,
    place: usize,
    past: Past,
    /// The places of steps by which it is sure to have taken effect.
    done: Vec<usize>,
    changes: bool,
}

impl Entry {
    fn is_done_in(&self, past: &Past) -> bool {
        self.done.iter().any(|&place| past.contains(place))
    }
}

fn is_atomic(access: &Access) -> bool {
    !matches!(access.kind, AccessKind::Write | AccessKind::Read | AccessKind::Flush)
}

/// Whether the order of the two can matter.
fn interfere(a: &Access, b: &Access) -> bool {
    use AccessKind::{Accumulate, Lock, Read, Unlock};
    (a.region, a.part) == (b.region, b.part)
        && match (a.kind, b.kind) {
            (Lock { is_exclusive }, Lock { is_exclusive: other }) => is_exclusive || other,
            // Who gets a lock next depends on who is waiting for it by then.
            (Lock { .. }, Unlock) | (Unlock, Lock { .. }) => true,
            (Accumulate(one), Accumulate(other)) if one == other => false,
            (Read, Read) => false,
            _ => a.elements[0].max(b.elements[0]) < a.elements[1].min(b.elements[1]),
        }
}

/// Whether `later`, of the same rank, ends only once `earlier` has taken effect.
fn completes(later: &Access, earlier: &Access) -> bool {
    use AccessKind::{Fetch, Flush, Read, Unlock};
    later.region == earlier.region
        && match (later.kind, later.is_of_window) {
            (Flush | Unlock, false) => true,
            (Read, true) if later.elements[0] == later.elements[1] => false,
            (Flush | Unlock | Read | Fetch, true) => {
                later.part.is_none() || later.part == earlier.part
            }
            _ => false,
        }
}

impl Regions {
    pub(super) fn are_used(&self) -> bool {
        !self.log.is_empty()
    }

    /// The fetch that has just ended has turned out only to read.
    pub(super) fn note_unchanged(&mut self) {
        let is_it = |it: &&mut Entry| Some(it.id) == self.ended;
        self.log.iter_mut().rev().find(is_it).into_iter().for_each(|entry| entry.changes = false);
    }
}

impl State {
    /// Whether the access would find what the same one has found before, and change nothing.
    pub(super) fn is_futile(&self, id: Id, access: &Access) -> bool {
        let mut log = self.regions.log.iter().rev();
        match access.kind {
            AccessKind::Flush => {
                let is_open = |it: &Entry| it.id.rank == id.rank && it.done.is_empty();
                access.is_of_window && !log.any(is_open)
            }
            AccessKind::Read | AccessKind::Fetch => {
                let arguments = self.get(id).hashes.arguments;
                let is_same = |it: &Entry| {
                    it.id.rank == id.rank && self.get(it.id).hashes.arguments == arguments
                };
                let matters =
                    |it: &&Entry| is_same(it) || it.changes && interfere(&it.access, access);
                log.find(matters).is_some_and(|latest| !latest.changes)
            }
            _ => false,
        }
    }

    /// Whether others may act on the access before its own rank has its result. A fetch that has only read will again.
    pub(super) fn may_lag(&self, id: Id) -> bool {
        let arguments = self.get(id).hashes.arguments;
        let has_only_read = |it: &Entry| {
            it.id.rank == id.rank && self.get(it.id).hashes.arguments == arguments && !it.changes
        };
        let kind = self.get(id).access().map(|it| it.kind);
        matches!(kind, Some(AccessKind::Fetch | AccessKind::Unlock))
            && !self.regions.log.iter().any(has_only_read)
    }

    /// A hash of which accesses each rank, operation, message and atomic access comes after. Later conflicts depend on that.
    pub(super) fn hash_orderings(&self) -> u64 {
        if !self.regions.are_used() {
            return 0;
        }
        let log = &self.regions.log;
        let name = |it: &Entry| (it.id.rank, self.get(it.id).hashes.arguments);
        // These are sets, so that more turns of a loop add nothing.
        let sight = |past: &Past| {
            let unordered = log.iter().filter(|it| !it.is_done_in(past));
            digest(BTreeSet::from_iter(unordered.map(|it| (name(it), past.contains(it.place)))))
        };
        let of_rank = |member: &Member| {
            let live = member.live().flat_map(|(_, it)| [Some(&it.past), it.cause.as_ref()]);
            let mail = member.mail.iter().map(|&message| &self.get(message).past);
            let pasts = live.flatten().chain(mail).chain([&member.past]);
            pasts.fold(0, |hash, past| digest((hash, sight(past))))
        };
        let passed_on = log.iter().filter(|it| it.changes && is_atomic(&it.access));
        let passed_on = BTreeSet::from_iter(passed_on.map(|it| (name(it), sight(&it.past))));
        digest((Vec::from_iter(self.members.iter().map(of_rank)), passed_on))
    }

    /// The access is carried out by the step at that `place`, whose `past` gains what it learns by it.
    pub(super) fn perform(&mut self, id: Id, place: usize, past: &mut Past, is_futile: bool) {
        let Some(&access) = self.get(id).access() else { return };
        self.find_conflict(id, &access);
        let before = self.get(id).past.clone();
        let (mut found, mut seen) = (0, Vec::new());
        for (at, entry) in self.regions.log.iter().enumerate() {
            if !interfere(&entry.access, &access) {
                continue;
            }
            if is_atomic(&access) && is_atomic(&entry.access) && !before.contains(entry.place) {
                self.effects.incomplete_forks.push(entry.place);
                self.effects.racing_ranks |= Ranks::only(entry.id.rank);
            }
            if entry.changes {
                found = digest((found, entry.id.rank, self.get(entry.id).hashes.name));
                seen.extend((access.kind == AccessKind::Fetch).then_some(at));
            }
        }
        // What it sees has taken effect, and so has all that its rank had sent the same target before.
        let log = &mut self.regions.log;
        for at in seen {
            let (earlier, [writer, ..]) = log.split_at_mut(at) else { continue };
            past.union_with(&writer.past);
            let precedes = |it: &&mut Entry| {
                (it.id.rank, it.access.region, it.access.part)
                    == (writer.id.rank, access.region, access.part)
                    && writer.past.contains(it.place)
            };
            let is_new = |entry: &&mut Entry| !entry.is_done_in(past);
            let earlier = earlier.iter_mut().filter(precedes).filter(is_new);
            earlier.for_each(|entry| entry.done.push(place));
            writer.done.extend((!writer.is_done_in(past)).then_some(place));
        }
        for entry in log.iter_mut().filter(|it| it.id.rank == id.rank && before.contains(it.place))
        {
            if completes(&access, &entry.access) && !entry.is_done_in(&before) {
                entry.done.push(place);
            }
        }
        let is_write = matches!(access.kind, AccessKind::Write | AccessKind::Accumulate(_));
        let done = Vec::from_iter((!is_write || !access.is_deferred).then_some(place));
        let changes = !is_futile && (is_write || is_atomic(&access));
        if is_futile && access.kind == AccessKind::Read {
            // What comes after this read comes after the like before it.
            log.retain(|it| {
                (it.id.rank, it.access) != (id.rank, access) || !before.contains(it.place)
            });
        }
        log.push(Entry { id, access, place, past: past.clone(), done, changes });

        self.effects.object = is_atomic(&access).then(|| digest((access.region, access.part)));
        let hashes = &mut self.get_mut(id).hashes;
        hashes.content = found;
        let hash = digest((id.rank, hashes.name, found));
        self.regions.hash = self.regions.hash.wrapping_add(if is_futile { 0 } else { hash });
    }

    /// The request for a lock is granted, after those who have held it.
    pub(super) fn grant(&mut self, id: Id, past: &mut Past) {
        let Some(&access) = self.get(id).access() else { return };
        let (log, mut holders) = (&mut self.regions.log, Ranks::NONE);
        for entry in log.iter() {
            let is_same_lock =
                (entry.access.region, entry.access.part) == (access.region, access.part);
            match entry.access.kind {
                AccessKind::Lock { .. } if is_same_lock && interfere(&entry.access, &access) => {
                    holders |= Ranks::only(entry.id.rank)
                }
                AccessKind::Unlock if is_same_lock && holders.has(entry.id.rank) => {
                    holders = holders.without(entry.id.rank);
                    past.union_with(&entry.past);
                }
                _ => {}
            }
        }
        log.iter_mut().filter(|entry| entry.id == id).for_each(|entry| entry.past.clone_from(past));
    }

    fn find_conflict(&mut self, id: Id, access: &Access) {
        let (log, past) = (&self.regions.log, &self.members[id.rank].operations[id.serial].past);
        // With many writers, a rank sees only what came before its latest lock or barrier.
        let acquires = |it: &&Entry| {
            (it.id.rank, it.access.region) == (id.rank, access.region)
                && matches!(it.access.kind, AccessKind::Lock { .. } | AccessKind::Flush)
        };
        let is_ordered = |entry: &Entry| match entry.access {
            _ if entry.id.rank == id.rank => past.contains(entry.place),
            Access { is_deferred: true, is_of_window: false, kind: AccessKind::Write, .. } => {
                log.iter().rev().find(acquires).is_some_and(|it| entry.is_done_in(&it.past))
            }
            _ => entry.is_done_in(past),
        };
        for entry in log.iter().filter(|it| interfere(&it.access, access) && !is_ordered(it)) {
            let is_started = past.contains(entry.place);
            let abort = if !is_atomic(access) || !is_atomic(&entry.access) {
                let cause = match (is_started && entry.id.rank != id.rank, access.is_of_window) {
                    (true, true) => "the first is not flushed before the second",
                    (true, false) => "only a lock or the memory's barrier would order them",
                    (false, _) => "nothing orders them",
                };
                let summary = format!(
                    "two accesses conflict, and {cause}\n  rank {} goes to {}\n  rank {} goes to {access}",
                    entry.id.rank, entry.access, id.rank
                );
                Abort::Fault(Fault::Conflict, summary)
            } else if is_started {
                let what = "uses an element after another rank has accumulated to it and not flushed: \
                            it may or may not see that, and only the simulator tries both";
                Abort::Uncheckable { rank: id.rank, what }
            } else {
                let is_elsewhere = |it: &Entry| {
                    it.id.rank == entry.id.rank
                        && it.place > entry.place
                        && (it.access.region, it.access.part) != (access.region, access.part)
                };
                let [first, end] = entry.access.elements;
                if matches!(entry.access.kind, AccessKind::Accumulate(_))
                    && (end - first > 1 || entry.done.is_empty() && log.iter().any(is_elsewhere))
                {
                    self.assumptions.insert(Assumption::AccumulatesAreInstant);
                }
                continue;
            };
            self.abort.get_or_insert(abort);
            return;
        }
    }
}
