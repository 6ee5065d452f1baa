//! Every item that is in the flow: where it is, and when it may go on.
//!
//! Each source and each twin channel numbers its items, and keeps them in a *ring* until they are dropped or a sink has them.
//! An item has its entry all that time, so there is always room for it to come back, and no cycle can fill up.
//!
//! A *gate* lets an item in once every earlier one of its ring has been let in, is gone, or can no longer get there. The
//! oldest thus never waits at one. An item that a cycle brings back to a gate passes it at once.

use core::time::Duration;

use super::gauge::Meter;
use crate::Instant;
use crate::flow::buffer::put;
use crate::flow::graph::Kind;
use crate::flow::problem::Fault;
use crate::flow::wiring::{FORK, HELD, PLACES, Wiring};
use crate::flow::{Buffer, MOST, Problem, each, has};

const RINGS: usize = 16;
const NOWHERE: u8 = u8::MAX;
/// A limited channel makes up for so much lateness of its timer.
const CATCH_UP: Duration = Duration::from_millis(20);

/// Room for one item, in a conductor's [`Tables`](super::Tables).
#[derive(Clone, Debug, Default)]
#[cfg_attr(test, derive(Hash))]
pub struct ItemEntry<B> {
    bytes: B,
    /// The gates that have let it in.
    passed: u64,
    next: u32,
    /// On a trip, the trip's last stage.
    place: u8,
    /// On a trip, its first stage. It starts there again if the trip is given up, and by then that may lead elsewhere.
    start: Option<u8>,
    /// The channel that it last entered.
    via: u8,
    is_at_gate: bool,
}

/// Items, first in and first out.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Queue {
    head: u32,
    tail: u32,
    pub(super) len: u32,
}

#[derive(Clone, Copy)]
struct Ring {
    /// The numbers of its oldest item, and of its next.
    oldest: u64,
    next: u64,
    /// The item that each gate waits for.
    awaited: [u64; HELD],
}

#[derive(Clone, Copy, Default)]
pub(super) struct Channel {
    /// Items a second, and when the next may pass.
    pub(super) limit: Option<(f32, Instant)>,
    pub(super) items: Meter,
    pub(super) direct: u64,
    pub(super) bytes: Meter,
    /// In nanoseconds.
    pub(super) blocked: Meter,
}

pub(super) struct Ledger<'a, B> {
    pub(super) wiring: Wiring<'a>,
    pub(super) channels: [Channel; MOST],
    /// The items that are free to go on from each place.
    pub(super) queues: [Queue; PLACES],
    pub(super) bytes: usize,
    items: &'a mut [ItemEntry<B>],
    rings: heapless::Vec<Ring, RINGS>,
    /// A power of two.
    ring_len: usize,
    /// Of each source, and from `FORK` on of each twin.
    ring_of: [u8; HELD],
}

impl<'a, B: Buffer> Ledger<'a, B> {
    pub(super) fn new(wiring: Wiring<'a>, items: &'a mut [ItemEntry<B>]) -> Result<Self, Fault> {
        let sources = wiring.flow.set(|node| node.kind == Kind::Source);
        let twins = wiring.twins.iter().fold(0, |all, twins| all | twins);
        let (mut rings, mut ring_of) = (heapless::Vec::new(), [0; _]);
        for origin in each(u64::from(twins) << FORK | u64::from(sources)) {
            ring_of[origin] = rings.len() as u8;
            rings.push(Ring { oldest: 0, next: 0, awaited: [0; _] }).or(Err(Problem::TooLarge))?;
        }
        let share = items.len().min(u32::MAX as usize) / rings.len().max(1);
        let ring_len = 1 << share.checked_ilog2().ok_or(Problem::FewEntries)?;
        let (channels, queues) = ([Channel::default(); _], [Queue::default(); _]);
        Ok(Self { wiring, channels, queues, bytes: 0, items, rings, ring_len, ring_of })
    }

    #[inline]
    fn index(&self, ring: usize, number: u64) -> usize {
        ring * self.ring_len + (number as usize & (self.ring_len - 1))
    }

    /// How many items a source or a twin has in the flow, and how many more it may have.
    pub(super) fn usage(&self, origin: usize) -> (usize, usize) {
        let ring = &self.rings[usize::from(self.ring_of[origin])];
        let used = (ring.next - ring.oldest) as usize;
        (used, self.ring_len - used)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rings.iter().all(|ring| ring.oldest == ring.next)
    }

    #[inline]
    fn push(&mut self, queue: &mut Queue, item: usize) {
        match queue.len {
            0 => queue.head = item as u32,
            _ => self.items[queue.tail as usize].next = item as u32,
        }
        (queue.tail, queue.len) = (item as u32, queue.len + 1);
    }

    #[inline]
    pub(super) fn pop(&self, queue: &mut Queue) -> Option<usize> {
        queue.len = queue.len.checked_sub(1)?;
        let item = queue.head as usize;
        queue.head = self.items[item].next;
        Some(item)
    }

    #[inline]
    fn enqueue(&mut self, item: usize, place: usize) {
        let mut queue = self.queues[place];
        self.push(&mut queue, item);
        let entry = &mut self.items[item];
        (self.queues[place], entry.place, entry.start) = (queue, place as u8, None);
    }

    #[inline]
    fn dequeue(&mut self, place: usize) -> Option<usize> {
        let mut queue = self.queues[place];
        let item = self.pop(&mut queue);
        self.queues[place] = queue;
        item
    }

    /// Moves the next item of the stage `first` to the `load` of a trip that ends at `last`, and gives its bytes.
    #[inline]
    pub(super) fn board(&mut self, first: usize, last: usize, load: &mut Queue) -> Option<&[u8]> {
        let item = self.dequeue(first)?;
        self.push(load, item);
        let entry = &mut self.items[item];
        (entry.place, entry.start) = (last as u8, Some(first as u8));
        Some(&entry.bytes)
    }

    /// Items that a trip has not done wait at its `first` stage again.
    pub(super) fn send_back(&mut self, mut load: Queue, first: usize) {
        while let Some(item) = self.pop(&mut load) {
            self.enqueue(item, first);
        }
    }

    /// A new item, for which its origin has room.
    #[inline]
    pub(super) fn admit(&mut self, origin: usize) -> usize {
        let ring = usize::from(self.ring_of[origin]);
        let item = self.index(ring, self.rings[ring].next);
        self.rings[ring].next += 1;
        let entry = &mut self.items[item];
        (entry.passed, entry.is_at_gate) = (0, false);
        entry.bytes.resize(0);
        item
    }

    #[inline]
    pub(super) fn remove(&mut self, item: usize) {
        let entry = &mut self.items[item];
        self.bytes -= entry.bytes.len();
        entry.bytes.release();
        (entry.place, entry.start) = (NOWHERE, None);
    }

    /// An item has left `stage` by an output, as these bytes.
    #[inline]
    pub(super) fn leave(
        &mut self,
        item: usize,
        stage: usize,
        port: usize,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        let (channel, entry) =
            (self.wiring.outlet(stage, port).ok_or(Problem::OtherFlow)?, &mut self.items[item]);
        self.bytes = self.bytes - entry.bytes.len() + bytes.len();
        entry.bytes.resize(0);
        (entry.via, entry.start) = (channel as u8, None);
        put(&mut entry.bytes, bytes)?;
        match self.wiring.twins[channel] {
            0 => self.enter(item, channel),
            _ => self.arrive(item, FORK + channel),
        }
        Ok(())
    }

    /// Whether items must stop in it.
    #[inline]
    pub(super) fn holds(&self, channel: usize) -> bool {
        has(self.wiring.cut, channel)
            || self.channels[channel].limit.is_some()
            || self.queues[HELD + channel].len > 0
    }

    #[inline]
    fn enter(&mut self, item: usize, channel: usize) {
        self.items[item].via = channel as u8;
        if self.holds(channel) {
            self.enqueue(item, HELD + channel)
        } else {
            self.cross(item, channel)
        }
    }

    #[inline]
    fn cross(&mut self, item: usize, channel: usize) {
        self.channels[channel].items.total += 1;
        self.channels[channel].bytes.total += self.items[item].bytes.len() as u64;
        self.arrive(item, self.wiring.to(channel));
    }

    #[inline]
    fn arrive(&mut self, item: usize, place: usize) {
        let entry = &mut self.items[item];
        (entry.place, entry.is_at_gate) =
            (place as u8, (self.wiring.gates & !entry.passed) >> place & 1 == 1);
        if !entry.is_at_gate {
            self.enqueue(item, place);
        }
    }

    /// Moves all that can move without a worker.
    pub(super) fn advance(&mut self, now: Instant) {
        loop {
            for channel in 0..self.wiring.len() {
                while self.queues[HELD + channel].len > 0
                    && !has(self.wiring.cut, channel)
                    && self.channels[channel].lets_through(now)
                    && let Some(item) = self.dequeue(HELD + channel)
                {
                    self.cross(item, channel);
                }
            }
            (0..self.rings.len()).for_each(|ring| self.open_gates(ring));
            if each(self.wiring.gates >> FORK).map(|channel| self.fork(channel)).sum::<usize>() == 0
            {
                return;
            }
        }
    }

    fn open_gates(&mut self, ring: usize) {
        let (mut oldest, next) = (self.rings[ring].oldest, self.rings[ring].next);
        while oldest < next && self.items[self.index(ring, oldest)].place == NOWHERE {
            oldest += 1;
        }
        self.rings[ring].oldest = oldest;
        for gate in each(self.wiring.gates) {
            let mut number = self.rings[ring].awaited[gate].max(oldest);
            while number < next {
                let item = self.index(ring, number);
                let entry = &mut self.items[item];
                if entry.is_at_gate && usize::from(entry.place) == gate {
                    (entry.is_at_gate, entry.passed) = (false, entry.passed | 1 << gate);
                    self.enqueue(item, gate);
                } else if entry.gates_ahead(&self.wiring) >> gate & 1 == 1 {
                    break;
                }
                number += 1;
            }
            self.rings[ring].awaited[gate] = number;
        }
    }

    /// Returns how many items have passed the fork of `channel`.
    fn fork(&mut self, channel: usize) -> usize {
        let twins = each(self.wiring.twins[channel]);
        let room = twins.clone().map(|twin| self.usage(FORK + twin).1).min().unwrap_or(0);
        for count in 0..room {
            let Some(item) = self.dequeue(FORK + channel) else { return count };
            let bytes = core::mem::take(&mut self.items[item].bytes);
            for twin in twins.clone() {
                let new = self.admit(FORK + twin);
                self.items[new].bytes.append(&bytes);
                self.bytes += bytes.len();
                self.enter(new, twin);
            }
            self.items[item].bytes = bytes;
            self.enter(item, channel);
        }
        room
    }

    /// When a limit next lets an item through.
    pub(super) fn poll_at(&self) -> Instant {
        let waiting =
            (0..MOST).filter(|&at| self.queues[HELD + at].len > 0 && !has(self.wiring.cut, at));
        waiting
            .filter_map(|at| self.channels[at].limit)
            .fold(Instant::NEVER, |at, limit| at.min(limit.1))
    }

    fn all(&self) -> impl Iterator<Item = (&Ring, u64, &ItemEntry<B>)> {
        self.rings.iter().enumerate().flat_map(move |(at, ring)| {
            (ring.oldest..ring.next)
                .map(move |number| (ring, number, &self.items[self.index(at, number)]))
        })
    }

    /// Whether with `wiring` an item could come to a gate that no longer waits for it.
    pub(super) fn would_reorder(&self, wiring: &Wiring<'_>) -> bool {
        self.all().any(|(ring, number, entry)| {
            each(entry.gates_ahead(wiring)).any(|gate| number < ring.awaited[gate])
        })
    }

    /// How many items have last entered each channel.
    pub(super) fn backlogs(&self) -> [u32; MOST] {
        let mut backlogs = [0; _];
        for (.., entry) in self.all().filter(|(.., entry)| entry.place != NOWHERE) {
            backlogs[usize::from(entry.via)] += 1;
        }
        backlogs
    }

    /// A trip's items have been handed on along `channel`.
    pub(super) fn pass_directly(&mut self, mut load: Queue, channel: usize) {
        while let Some(item) = self.pop(&mut load) {
            self.items[item].via = channel as u8;
        }
    }
}

impl<B> ItemEntry<B> {
    #[inline]
    fn gates_ahead(&self, wiring: &Wiring<'_>) -> u64 {
        let reach = |place: u8| wiring.reach.get(usize::from(place)).map_or(0, |&set| set as u64);
        (reach(self.place) | self.start.map_or(0, reach)) & wiring.gates & !self.passed
    }
}

impl Channel {
    fn lets_through(&mut self, now: Instant) -> bool {
        let Some((rate, next)) = &mut self.limit else { return true };
        let is_due = *next <= now;
        if is_due {
            let start = *next + (now - *next).saturating_sub(CATCH_UP);
            *next = start + Duration::from_nanos((1e9 / *rate) as u64);
        }
        is_due
    }
}

#[cfg(test)]
mod inspection {
    use core::hash::{Hash, Hasher};

    use super::*;

    impl<B: Buffer> Ledger<'_, B> {
        pub(in super::super) fn has_overtaken(&self) -> bool {
            self.all().any(|(.., entry)| entry.is_at_gate)
        }
    }

    impl<B: Buffer + Hash> Hash for Ledger<'_, B> {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.wiring.cut.hash(state);
            (0..self.wiring.len())
                .for_each(|at| (self.wiring.to(at), self.channels[at].items).hash(state));
            self.queues
                .iter()
                .enumerate()
                .filter(|(_, queue)| queue.len > 0)
                .for_each(|it| it.hash(state));
            for ring in &self.rings {
                (ring.oldest, ring.next).hash(state);
                each(self.wiring.gates).for_each(|gate| ring.awaited[gate].hash(state));
            }
            self.all().for_each(|(.., entry)| entry.hash(state));
        }
    }
}
