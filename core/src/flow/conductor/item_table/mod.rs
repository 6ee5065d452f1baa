//! Every item that is in the flow: where it is, and when it may go on.
//!
//! Each *origin*, which is a source, a flat map, a join or a twin channel, numbers its items and keeps them in a *ring* until they end.
//! An item has its entry all that time, so there is always room for it to come back, and no cycle can fill up.
//!
//! A *gate* lets an item in once every earlier one of its ring has been let in, is gone, or can no longer get there. The
//! oldest thus never waits at one. An item that a cycle brings back to a gate passes it at once.

mod inner;
mod rewiring;

use core::time::Duration;

use super::estimate::Meter;
use crate::Instant;
use crate::flow::buffer::put;
use crate::flow::graph::Kind;
use crate::flow::problem::Fault;
use crate::flow::wiring::{FORK, HELD, Outlet, PLACES, Wiring};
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
    passed: u128,
    next: u32,
    /// On a trip, the trip's last stage.
    place: u8,
    /// On a trip, its first stage. It starts there again if the trip is given up, and by then that may lead elsewhere.
    start: Option<u8>,
    /// The channel that it last entered.
    via: u8,
    is_at_gate: bool,
    /// Inside a flat map: there is more to come of it than its bundle.
    is_long: bool,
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
    /// Its first entry, and their number, which is a power of two.
    start: usize,
    len: usize,
    origin: Option<u8>,
    /// The numbers of its oldest item, and of its next.
    oldest: u64,
    next: u64,
    /// What its next was when a channel was last removed.
    fence: u64,
    /// The item that each gate waits for.
    awaited: [u64; HELD],
}

impl Ring {
    fn new(start: usize, len: usize) -> Self {
        Self { start, len, origin: None, oldest: 0, next: 0, fence: 0, awaited: [0; _] }
    }
}

/// The origin that a twin channel is. A stage is that of its own index.
fn twin(channel: usize) -> usize {
    MOST + channel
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

pub(super) struct ItemTable<'a, B> {
    pub(super) wiring: Wiring<'a>,
    pub(super) channels: [Channel; MOST],
    /// The items that are free to go on from each place.
    pub(super) queues: [Queue; PLACES],
    /// How many more wait for earlier ones, at each gate.
    pub(super) at_gate: [u32; HELD],
    pub(super) bytes: usize,
    items: &'a mut [ItemEntry<B>],
    rings: heapless::Vec<Ring, RINGS>,
    ring_of: [u8; 2 * MOST],
    /// The bytes that have been taken from each flat map's first bundle.
    unpacked: [u32; MOST],
}

impl<'a, B: Buffer> ItemTable<'a, B> {
    pub(super) fn new(wiring: Wiring<'a>, items: &'a mut [ItemEntry<B>]) -> Result<Self, Fault> {
        let stages =
            wiring.flow.set(|node| matches!(node.kind, Kind::Source | Kind::FlatMap | Kind::Join));
        let origins = each(stages).chain(each(wiring.twins()).map(twin));
        let (count, entries) = (origins.clone().count(), items.len().min(u32::MAX as usize));
        if count > RINGS {
            return Err(Problem::TooLarge.into());
        }
        let len = 1 << (entries / count.max(1)).checked_ilog2().ok_or(Problem::FewEntries)?;
        let mut this = Self {
            wiring,
            channels: [Channel::default(); _],
            queues: [Queue::default(); _],
            at_gate: [0; _],
            bytes: 0,
            items,
            rings: (0..RINGS.min(entries / len)).map(|at| Ring::new(at * len, len)).collect(),
            ring_of: [0; _],
            unpacked: [0; _],
        };
        for (ring, origin) in origins.enumerate() {
            (this.rings[ring].origin, this.ring_of[origin]) = (Some(origin as u8), ring as u8);
        }
        Ok(this)
    }

    #[inline]
    fn index(&self, ring: usize, number: u64) -> usize {
        let ring = &self.rings[ring];
        ring.start + (number as usize & (ring.len - 1))
    }

    /// How many items an origin has in the flow, and how many more it may have.
    pub(super) fn usage(&self, origin: usize) -> (usize, usize) {
        let ring = &self.rings[usize::from(self.ring_of[origin])];
        let used = (ring.next - ring.oldest) as usize;
        (used, ring.len - used)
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

    /// Items that a trip has not done wait at its `first` stage again. With state, that must have them before any other.
    /// At a flat map they go before younger ones, whose bundles would pile up while they wait for them.
    pub(super) fn send_back(&mut self, mut load: Queue, first: usize) {
        let node = &self.wiring.flow.stages[first];
        let is_merged = node.kind == Kind::FlatMap && !node.keeps_state;
        let is_urgent = load.len > 0 && (node.keeps_state || is_merged);
        let mut others =
            if is_urgent { core::mem::take(&mut self.queues[first]) } else { Queue::default() };
        loop {
            let is_behind = load.len == 0
                || is_merged
                    && others.len > 0
                    && self.older_entries(others.head) < self.older_entries(load.head);
            let Some(item) = self.pop(if is_behind { &mut others } else { &mut load }) else {
                return;
            };
            self.enqueue(item, first);
        }
    }

    /// How many entries of its ring are in use before that of an `item`.
    fn older_entries(&self, item: u32) -> usize {
        let mut rings = self.rings.iter();
        let ring =
            rings.find(|ring| (ring.start..ring.start + ring.len).contains(&(item as usize)));
        ring.map_or(0, |ring| {
            (item as usize - ring.start).wrapping_sub(ring.oldest as usize) & (ring.len - 1)
        })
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

    #[inline]
    fn store(&mut self, item: usize, bytes: &[u8]) -> Result<(), Problem> {
        let entry = &mut self.items[item];
        self.bytes = self.bytes - entry.bytes.len() + bytes.len();
        entry.bytes.resize(0);
        put(&mut entry.bytes, bytes)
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
        let at = self.wiring.outlet(stage, port).ok_or(Problem::OtherFlow)?;
        self.store(item, bytes)?;
        self.items[item].start = None;
        match self.wiring.outlets[at] {
            Outlet { main: Some(main), twins: 0 } => self.enter(item, main.into()),
            Outlet { main, twins } => {
                self.items[item].via = main.unwrap_or(twins.trailing_zeros() as u8);
                self.arrive(item, FORK + at);
            }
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
        self.arrive(item, self.wiring.end(channel));
    }

    #[inline]
    fn arrive(&mut self, item: usize, place: usize) {
        let entry = &mut self.items[item];
        (entry.place, entry.is_at_gate) =
            (place as u8, (self.wiring.gates & !entry.passed) >> place & 1 == 1);
        match entry.is_at_gate {
            true => self.at_gate[place] += 1,
            false => self.enqueue(item, place),
        }
    }

    /// Moves all that can move without a worker.
    pub(super) fn advance(&mut self, now: Instant) {
        loop {
            for channel in each(self.wiring.live) {
                while self.queues[HELD + channel].len > 0
                    && !has(self.wiring.cut, channel)
                    && self.channels[channel].lets_through(now)
                    && let Some(item) = self.dequeue(HELD + channel)
                {
                    self.cross(item, channel);
                }
            }
            (0..self.rings.len()).for_each(|ring| self.open_gates(ring));
            let forks = each((self.wiring.gates >> FORK) as u32);
            if forks.map(|outlet| self.fork(outlet)).sum::<usize>() == 0 {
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
                    self.at_gate[gate] -= 1;
                    self.enqueue(item, gate);
                } else if entry.gates_ahead(&self.wiring) >> gate & 1 == 1 {
                    break;
                }
                number += 1;
            }
            self.rings[ring].awaited[gate] = number;
        }
    }

    /// Returns how many items have passed the fork of `outlet`.
    fn fork(&mut self, outlet: usize) -> usize {
        let Outlet { main, twins } = self.wiring.outlets[outlet];
        let room = each(twins).map(|channel| self.usage(twin(channel)).1).min().unwrap_or(0);
        for count in 0..room {
            let Some(item) = self.dequeue(FORK + outlet) else { return count };
            let bytes = core::mem::take(&mut self.items[item].bytes);
            for channel in each(twins) {
                let new = self.admit(twin(channel));
                self.items[new].bytes.append(&bytes);
                self.bytes += bytes.len();
                self.enter(new, channel);
            }
            self.items[item].bytes = bytes;
            match main {
                Some(main) => self.enter(item, main.into()),
                None => self.remove(item),
            }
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

    /// How many items have last entered each channel.
    pub(super) fn backlogs(&self) -> [u32; MOST] {
        let mut backlogs = [0; _];
        for (.., entry) in
            self.all().filter(|(.., entry)| entry.place != NOWHERE && entry.via != NOWHERE)
        {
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
    fn gates_ahead(&self, wiring: &Wiring<'_>) -> u128 {
        let reach = |place: u8| wiring.reach.get(usize::from(place)).copied().unwrap_or(0);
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

    impl<B: Buffer> ItemTable<'_, B> {
        pub(in super::super) fn has_overtaken(&self) -> bool {
            self.all().any(|(.., entry)| entry.is_at_gate)
        }
    }

    impl<B: Buffer + Hash> Hash for ItemTable<'_, B> {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.wiring.live, self.wiring.cut, self.unpacked).hash(state);
            each(self.wiring.live)
                .for_each(|at| (self.wiring.edges[at], self.channels[at].items).hash(state));
            self.wiring.twins().hash(state);
            self.queues
                .iter()
                .enumerate()
                .filter(|(_, queue)| queue.len > 0)
                .for_each(|it| it.hash(state));
            for ring in &self.rings {
                (ring.start, ring.len, ring.origin, ring.oldest, ring.next).hash(state);
                ring.fence.saturating_sub(ring.oldest).hash(state);
                each(self.wiring.gates).for_each(|gate| ring.awaited[gate].hash(state));
            }
            self.all().for_each(|(.., entry)| entry.hash(state));
        }
    }
}
