//! The real conductor among models of its workers and links, with the clock stopped.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use std::ops::{Deref, DerefMut};

use super::super::rank_table::RankState;
use super::super::{Conductor, ItemEntry, RankEntry, Tables};
use super::stages::{Logs, Memory};
use crate::flow::message::{Done, Note, Order, Task, label, open};
use crate::flow::{Buffer, Change, Flow, Problem};

#[derive(Clone, Default, Hash)]
pub(super) struct Bytes(Vec<u8>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Buffer for Bytes {
    const CAPACITY: usize = 1 << 29;

    fn resize(&mut self, len: usize) {
        self.0.resize(len, 0);
    }

    fn append(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }
}

/// A flow, and what may befall it.
#[derive(Clone)]
pub(super) struct Case<'a> {
    pub(super) flow: &'a Flow,
    pub(super) ranks: usize,
    pub(super) items: u8,
    /// The entries for items.
    pub(super) room: usize,
    /// They are made in this order, each at any moment. A refusal is passed over.
    pub(super) changes: &'a [Change<'a>],
    /// Any one of these may die, at any moment.
    pub(super) mortal: &'a [usize],
    /// If not, each send waits for its receive.
    pub(super) is_buffered: bool,
}

/// What has happened in some run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Seen {
    HandedOn,
    Overtaken,
    /// A result came of a trip that was given up.
    Stale,
    RewiringWaited,
    /// A long item was begun again, past what a dead rank had given of it.
    TakenOver,
    /// The flow has failed, for an item that has no partner.
    Unpaired,
    OutOfStep,
}

/// The conductor, as an end of a link. Rank 0's worker is another.
const HOME: usize = usize::MAX;

#[derive(Clone, Copy, Debug)]
enum Event {
    Deliver {
        from: usize,
        to: usize,
    },
    Change,
    Die(usize),
    /// The conductor learns of the death, and what the dead had still to say to it is lost.
    LearnOfDeath(usize),
    /// What the dead has sent to a worker is lost, or a worker's send to it fails.
    Drop {
        from: usize,
        to: usize,
    },
}

#[derive(Default, Hash)]
struct World {
    /// What each worker has sent, and to whom; and what the conductor has to each.
    sent: Vec<VecDeque<(usize, Bytes)>>,
    orders: Vec<VecDeque<Bytes>>,
    memory: Memory,
    changes: usize,
    dead: Option<usize>,
    has_ended: bool,
}

struct Run<'a, 'c> {
    case: &'a Case<'a>,
    conductor: Conductor<'c, Bytes>,
    world: World,
    seen: &'a mut BTreeSet<Seen>,
}

fn note(mut items: Bytes, note: Note) -> (usize, Bytes) {
    label(&mut items, &note).unwrap();
    (HOME, items)
}

impl Run<'_, '_> {
    fn events(&self) -> Vec<Event> {
        let (World { sent, orders, dead, .. }, ranks) = (&self.world, &self.conductor.ranks);
        let is_free = |rank: usize| rank == HOME || self.case.is_buffered || sent[rank].is_empty();
        let mut events = Vec::new();
        for rank in 0..self.case.ranks {
            let is_dead = *dead == Some(rank);
            if !is_dead
                && is_free(rank)
                && !(orders[rank].is_empty() && ranks[rank].mail.outbox.is_empty())
            {
                events.push(Event::Deliver { from: HOME, to: rank });
            }
            let links = sent[rank].iter().take(if self.case.is_buffered { usize::MAX } else { 1 });
            for to in links.map(|message| message.0).collect::<BTreeSet<_>>() {
                events.extend(
                    (*dead != Some(to) && is_free(to)).then_some(Event::Deliver { from: rank, to }),
                );
                events.extend(
                    (*dead == Some(to) || is_dead && to != HOME)
                        .then_some(Event::Drop { from: rank, to }),
                );
            }
            events.extend(
                (is_dead && ranks[rank].standing != RankState::Lost)
                    .then_some(Event::LearnOfDeath(rank)),
            );
        }
        let may_change =
            self.conductor.rewiring.is_none() && self.world.changes < self.case.changes.len();
        events.extend(may_change.then_some(Event::Change));
        assert!(!events.is_empty(), "it is stuck");
        events.extend(
            self.case.mortal.iter().filter(|_| dead.is_none()).map(|&rank| Event::Die(rank)),
        );
        events
    }

    fn take(&mut self, from: usize, to: usize) -> Bytes {
        if from == HOME {
            let waiting = self.world.orders[to].pop_front();
            return waiting
                .unwrap_or_else(|| std::mem::take(&mut self.conductor.ranks[to].mail.outbox));
        }
        let sent = &mut self.world.sent[from];
        sent.remove(sent.iter().position(|message| message.0 == to).unwrap()).unwrap().1
    }

    fn work(&mut self, rank: usize, message: &[u8]) {
        let (input, mut order) = open::<Order>(message).unwrap();
        let (stage, world) = (usize::from(order.route[usize::from(order.hop)].1), &mut self.world);
        let (mut output, count, has_ended) =
            world.memory.run(self.case, rank, stage, &order, input);
        let is_taken_over = matches!(order.task, Task::Begin(given) if given.count > 0);
        self.seen.extend(is_taken_over.then_some(Seen::TakenOver));
        let done = Note::Done(Done {
            trip: order.trip,
            hop: order.hop,
            count,
            bytes: output.len() as u32,
            busy: 0,
            blocked: 0,
            has_ended,
        });
        order.hop += 1;
        let Some(next) = order.route.get(usize::from(order.hop)).map(|hop| hop.0 as usize) else {
            return world.sent[rank].push_back(note(output, done));
        };
        world.sent[rank].push_back(note(Bytes::default(), done));
        label(&mut output, &order).unwrap();
        if next == rank {
            return self.work(rank, &output);
        }
        self.seen.insert(Seen::HandedOn);
        world.sent[rank].push_back((next, output));
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Deliver { from, to: HOME } => {
                let (message, served) =
                    (self.take(from, HOME), self.conductor.served.map(|meter| meter.total));
                self.conductor.hear(from, &message).unwrap();
                let has_items =
                    matches!(open(&message), Ok((_, Note::Done(Done { count: 1.., .. }))));
                self.seen.extend(
                    (has_items && served == self.conductor.served.map(|meter| meter.total))
                        .then_some(Seen::Stale),
                );
            }
            Event::Deliver { from, to } => {
                let message = self.take(from, to);
                self.work(to, &message);
            }
            Event::Change => {
                let _ = self.conductor.change(self.case.changes[self.world.changes]);
                self.world.changes += 1;
            }
            Event::Die(rank) => self.world.dead = Some(rank),
            Event::LearnOfDeath(rank) => {
                self.world.sent[rank].retain(|message| message.0 != HOME);
                self.conductor.lose(rank).unwrap();
            }
            Event::Drop { from, to } => {
                self.take(from, to);
                if self.world.dead == Some(to) {
                    self.world.sent[from]
                        .push_back(note(Bytes::default(), Note::Parted(to as u32)));
                }
            }
        }
        self.step();
    }

    fn step(&mut self) {
        loop {
            self.world.has_ended = self.conductor.step().unwrap_or_else(|fault| {
                self.seen.insert(match fault.problem {
                    Problem::Unpaired => Seen::Unpaired,
                    Problem::OutOfStep => Seen::OutOfStep,
                    _ => panic!("{fault:?}"),
                });
                true
            });
            let mut has_moved = self.conductor.rewire().is_some();
            for (entry, orders) in self.conductor.ranks.iter_mut().zip(&mut self.world.orders) {
                if self.case.is_buffered && !entry.mail.outbox.is_empty() {
                    orders.push_back(std::mem::take(&mut entry.mail.outbox));
                    has_moved = true;
                }
            }
            if !has_moved || self.world.has_ended {
                break;
            }
        }
        self.seen.extend(self.conductor.rewiring.map(|_| Seen::RewiringWaited));
        self.seen.extend(self.conductor.item_table.has_overtaken().then_some(Seen::Overtaken));
    }

    /// What is left out follows from the rest, or from the clock.
    fn fingerprint(&self) -> u64 {
        let (it, mut hasher) = (&self.conductor, FixedState::default().build_hasher());
        (&self.world, &it.item_table, it.ended, it.promised, it.rewiring).hash(&mut hasher);
        let stages = self.case.flow.stages.len();
        (it.closed, &it.readings[..stages]).hash(&mut hasher);
        (&it.typical[..stages], &it.served[..stages]).hash(&mut hasher);
        for rank in it.ranks.iter() {
            (
                rank.standing,
                rank.placed,
                rank.assigned_cost,
                rank.key,
                rank.broken_link,
                &rank.mail.outbox,
            )
                .hash(&mut hasher);
            (&rank.assigned[..stages], &rank.estimates[..stages]).hash(&mut hasher);
            rank.trips
                .iter()
                .take_while(|trip| trip.serial > 0)
                .for_each(|trip| trip.hash(&mut hasher));
        }
        hasher.finish()
    }
}

impl Case<'_> {
    /// Visits every state, and returns the logs with which the flow can end, and what has been seen. No run can go on for
    /// ever, since each event uses up a message, a change or a life.
    pub(super) fn explore(&self) -> (BTreeSet<Logs>, BTreeSet<Seen>) {
        let (mut endings, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let (mut known, mut unvisited) = (HashSet::new(), vec![Vec::new()]);
        while let Some(mut path) = unvisited.pop() {
            let (mut ranks, mut items) =
                (vec![RankEntry::default(); self.ranks], vec![ItemEntry::default(); self.room]);
            let mut conductor =
                Conductor::new(self.flow, Tables { ranks: &mut ranks, items: &mut items }).unwrap();
            for rank in 0..self.ranks {
                let hello = Note::Hello {
                    graph_hash: self.flow.graph_hash(),
                    able: u32::MAX,
                    has_large_buffers: true,
                    host: 0,
                };
                conductor.hear(rank, &note(Bytes::default(), hello).1).unwrap();
            }
            let (sent, orders) =
                (vec![VecDeque::new(); self.ranks], vec![VecDeque::new(); self.ranks]);
            let world = World { sent, orders, ..World::default() };
            let mut run = Run { case: self, conductor, world, seen: &mut seen };
            run.step();
            path.iter().for_each(|&event| run.apply(event));
            while known.insert(run.fingerprint()) {
                if run.world.has_ended {
                    endings.insert(run.world.memory.logs(self.flow));
                    break;
                }
                let events = run.events();
                unvisited.extend(events[1..].iter().map(|&event| [&path[..], &[event]].concat()));
                path.push(events[0]);
                run.apply(events[0]);
            }
        }
        println!("{} states", known.len());
        (endings, seen)
    }
}
