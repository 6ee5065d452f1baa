//! A job's state as one number, which is the same if ranks that are alike change places.

use super::forks::Bounds;
use super::history::History;
use super::setup::digest;
use super::state::{Activity, Member, State};
use super::step::{Action, Id, Step};

pub(super) struct Fingerprint {
    pub(super) hash: u64,
    /// Each rank's number, once those that are alike have been sorted.
    numbers: Vec<usize>,
}

/// Something of one rank's that names another.
struct Edge {
    from: usize,
    to: usize,
    label: u64,
}

fn place(member: &Member, serial: usize) -> Option<usize> {
    member.live.binary_search(&serial).ok()
}

impl State {
    /// There is none once something has failed, since the engines then know more than is recorded here.
    pub(super) fn fingerprint(&self, bounds: Bounds) -> Option<Fingerprint> {
        let has_failed = self.has_failed_collective || self.has_shrunk || self.has_lost_message;
        if has_failed || self.members.iter().any(|it| it.activity.is_lost()) {
            return None;
        }
        let mut edges = Vec::new();
        let ranks = 0..self.members.len();
        let own = Vec::from_iter(ranks.clone().map(|rank| self.describe(rank, bounds, &mut edges)));

        let mut numbers = Vec::from_iter(ranks.clone());
        if !self.setup.classes.0.is_empty() && !self.regions.are_used() {
            let mut colours = own.clone();
            for &Edge { from, to, label } in &edges {
                colours[from] = colours[from].wrapping_add(digest((true, label, own[to])));
                colours[to] = colours[to].wrapping_add(digest((false, label, own[from])));
            }
            for class in &self.setup.classes.0 {
                // A collective gives each rank a part of its own.
                let is_free = |&rank: &usize| {
                    class.has(rank) && self.members[rank].open_collectives.is_empty()
                };
                let mut sorted = Vec::from_iter(ranks.clone().filter(is_free));
                sorted.sort_by_key(|&rank| colours[rank]);
                ranks
                    .clone()
                    .filter(is_free)
                    .zip(sorted)
                    .for_each(|(new, rank)| numbers[rank] = new);
            }
        }
        let parts = (ranks.map(|rank| digest((numbers[rank], own[rank]))))
            .chain(edges.iter().map(|it| digest((numbers[it.from], numbers[it.to], it.label))));
        let buffered = self.setup.refinements.is_credit_tight.then_some(self.buffered);
        let hash = digest((
            parts.fold(0, u64::wrapping_add),
            self.regions.hash,
            self.hash_orderings(),
            buffered,
            self.has_ticked,
        ));
        Some(Fingerprint { hash, numbers })
    }

    /// Where a message stands among those from its sender.
    fn queue_place(&self, to: usize, message: Id) -> usize {
        let earlier = self.members[to].mail.iter().take_while(|&&other| other != message);
        earlier.filter(|other| other.rank == message.rank).count()
    }

    /// Gives a hash of all that names no other rank.
    fn describe(&self, rank: usize, bounds: Bounds, edges: &mut Vec<Edge>) -> u64 {
        let member @ Member { history, streak, .. } = &self.members[rank];
        let mut name = |to: usize, label| edges.push(Edge { from: rank, to, label });
        let blank = History::default();
        let is_forgotten = self.setup.ignores_values && member.activity == Activity::Returned;
        let (collectives, history) =
            (history.collectives, if is_forgotten { &blank } else { history });
        let activity = match member.activity {
            Activity::Dropping(serial) => Activity::Dropping(place(member, serial).unwrap_or(0)),
            other => other,
        };
        let spent =
            (bounds.misses.and(Some(streak.misses)), bounds.timeouts.and(Some(streak.timeouts)));
        let lap = (streak.lap.len(), streak.idling.closings);
        let seen = (history.identity, history.unseen, collectives);
        let mut hash = digest((activity, seen, spent, lap, member.awaits_several()));
        for (at, (_, it)) in member.live().enumerate() {
            let (outcome, owner) =
                (it.outcome.map(|it| it.is_ok()), it.owner.map(|it| place(member, it)));
            let flags = [it.is_matched, it.is_attended, it.is_racing, it.is_eager, it.is_overtaken];
            hash = digest((hash, it.hashes, it.stage, outcome, owner, flags));
            if let Some(peer) = it.transfer().and_then(|transfer| transfer.peer()) {
                name(peer.index(), digest((0, at)));
            }
            if let Some(message) = it.message {
                name(message.rank, digest((1, at, self.queue_place(rank, message))));
            }
        }
        history.named.iter().enumerate().for_each(|(at, &other)| name(other, digest((2, at))));
        for &message in &member.mail {
            let send = self.get(message);
            let seen = (send.seen_by != usize::MAX)
                .then(|| member.live.partition_point(|&serial| serial < send.seen_by));
            let places = (
                self.queue_place(rank, message),
                place(&self.members[message.rank], message.serial),
            );
            let fate = (send.outcome.map(|it| it.is_ok()), send.is_matched, seen);
            name(
                message.rank,
                digest((3, places, send.hashes.arguments, send.hashes.content, fate)),
            );
        }
        member.open_collectives.iter().fold(hash, |hash, open| digest((hash, open.hashes)))
    }
}

impl Fingerprint {
    /// A hash of the step, which is the same for its like in any state with this fingerprint.
    pub(super) fn name(&self, state: &State, Step { action, own, other }: Step) -> u64 {
        let subject = match action {
            Action::Begin | Action::Lapse | Action::Crash => None,
            _ => place(&state.members[own.rank], own.serial),
        };
        let object = match action {
            _ if action.has_message() => {
                Some((self.numbers[other.rank], state.queue_place(own.rank, other)))
            }
            _ => (action == Action::Notice).then(|| (self.numbers[other.rank], 0)),
        };
        digest((action, self.numbers[own.rank], subject, object))
    }
}
