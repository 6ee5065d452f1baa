//! A job in which any rank may turn hostile, with the key in its hand.
//!
//! Three real ranks run a program. After the handshakes, the input is a list of moves with whole frames:
//! pass one on, drop it, put it off, change it, replay any that has been seen, or make up one of any kind
//! from fields that have been. So frames are well formed, name live operations, and come in any order.
//! No rank may panic, and all must end once the wires are cut.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::future::poll_fn;

use convoke_core::internals::SingleCopy;
use convoke_core::transport::{
    ChannelId, Engine, Guard, Idle, Incoming, Link, LinkError, Local, Streams,
};
use convoke_core::{Comm, Instant, Rank, Result, job};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

use crate::frames::{self, CODES, Field, HEAD, Header, has_payload, set_argument};
use crate::wire::{CAPACITY, End, Meddler, Task, Time, Wire, config, play};

const RANKS: u32 = 3;
/// A greeting and a proof.
const HANDSHAKE: usize = 22 + 64;
const REFUSE: u8 = 2;
/// A frame that announces more payload goes without.
const LONGEST: usize = 4096;

/// The wire from one rank to another, among all.
fn place(from: u32, to: u32) -> usize {
    (from * (RANKS - 1) + to - u32::from(to > from)) as usize
}

#[derive(Default)]
struct Lane {
    greeted: usize,
    partial: Vec<u8>,
    frames: VecDeque<Vec<u8>>,
}

struct Forger<'a> {
    input: &'a [u8],
    wires: &'a [RefCell<Wire>],
    time: &'a Time,
    lanes: Vec<Lane>,
    seen: Vec<Vec<u8>>,
    honest_rounds: u8,
}

impl Forger<'_> {
    fn byte(&mut self) -> u8 {
        self.input.split_off_first().copied().unwrap_or(0)
    }

    /// Cuts what has been written into frames, and returns whether there was any.
    fn collect(&mut self) -> bool {
        let mut has_moved = false;
        for (lane, wire) in self.lanes.iter_mut().zip(self.wires) {
            let Wire { written, readable, .. } = &mut *wire.borrow_mut();
            has_moved |= !written.is_empty();
            let greeting = written.len().min(HANDSHAKE - lane.greeted);
            lane.greeted += greeting;
            readable.extend(written.drain(..greeting));
            lane.partial.extend(written.drain(..));
            let is_known = |&code: &u8| frames::body(code).is_some();
            assert!(lane.partial.first().is_none_or(is_known), "a rank has sent an unknown code");
            while let Some(len) = Header::of(&lane.partial).map(|it| it.len + it.payload)
                && len <= lane.partial.len()
            {
                lane.frames.push_back(lane.partial.drain(..len).collect());
                self.seen.extend(lane.frames.back().cloned());
            }
        }
        has_moved
    }

    /// Counted from the latest.
    fn old_frame(&mut self) -> Vec<u8> {
        let back = usize::from(self.byte()) % self.seen.len().max(1);
        self.seen.iter().nth_back(back).cloned().unwrap_or_default()
    }

    fn made_up(&mut self) -> Vec<u8> {
        let (code, argument) = (1 + self.byte() % CODES, self.byte());
        let mut frame = vec![code, argument, 0, 0];
        let payload = if argument == 0 { &[] } else { frames::payload(code) };
        for &field in frames::body(code).expect("every code has a body").iter().chain(payload) {
            frame.extend(self.value(field));
        }
        if !payload.is_empty() {
            let len = frame.len() - HEAD;
            set_argument(&mut frame, len);
        } else if !has_payload(code) && code != REFUSE {
            frame[1] %= 3;
        }
        frame
    }

    /// One that has been seen, or else a new one.
    fn value(&mut self, field: Field) -> Vec<u8> {
        let back = self.byte().into();
        let seen = self.seen.iter().rev().flat_map(|frame| frames::fields(frame));
        if let Some((_, value)) = seen.filter(|it| it.0 == field).nth(back) {
            return value.to_vec();
        }
        // Most valid values are small numbers.
        let given = 1 + usize::from(self.byte()) % field.width();
        let mut value: Vec<_> = (0..given).map(|_| self.byte()).collect();
        value.resize(field.width(), 0);
        match field {
            Field::Topic => vec![1 + value[0] % 6, 0, 1 + value[1] % 20, 0],
            _ => value,
        }
    }

    /// Sets a run of its bytes to one value.
    fn changed(&mut self, mut frame: Vec<u8>) -> Vec<u8> {
        let (at, len) = (usize::from(self.byte()), 1 << (self.byte() % 4));
        let (value, start) = (self.byte(), at % frame.len().max(1));
        frame.iter_mut().skip(start).take(len).for_each(|byte| *byte = value);
        frame
    }

    /// Puts bytes into its payload, and says so in the header.
    fn lengthened(&mut self, mut frame: Vec<u8>) -> Vec<u8> {
        let Some(Header { len, payload }) = Header::of(&frame).filter(|_| has_payload(frame[0]))
        else {
            return frame;
        };
        let at = len + usize::from(self.byte()) % (frame.len() - len + 1);
        let more: Vec<_> = (0..self.byte() % 12).map(|_| self.byte()).collect();
        set_argument(&mut frame, payload + more.len());
        frame.splice(at..at, more);
        frame
    }

    /// With as much payload as it announces.
    fn deliver(&self, lane: usize, mut frame: Vec<u8>) {
        if let Some(header) = Header::of(&frame).filter(|header| header.payload <= LONGEST) {
            frame.resize(header.len + header.payload, 0);
        }
        if self.lanes[lane].greeted == HANDSHAKE {
            self.wires[lane].borrow_mut().readable.extend(frame);
        }
    }
}

impl Meddler for Forger<'_> {
    fn meddle(&mut self) -> bool {
        if self.input.is_empty() || self.honest_rounds > 0 {
            self.honest_rounds = self.honest_rounds.saturating_sub(1);
            return false;
        }
        self.collect();
        let code = self.byte();
        let (lane, action) = (usize::from(code >> 4) % self.lanes.len(), code % 16);
        let next = if action < 7 { self.lanes[lane].frames.pop_front() } else { None };
        let frame = match (action, next.unwrap_or_default()) {
            (0, frame) => frame,
            (1, _) => return true,
            (2, frame) => {
                self.lanes[lane].frames.push_back(frame);
                return true;
            }
            (3 | 4, frame) => self.changed(frame),
            (5, frame) => self.lengthened(frame),
            (6, frame) => {
                let frame = self.changed(frame);
                self.changed(frame)
            }
            (7, _) => self.old_frame(),
            (8, _) => {
                let frame = self.old_frame();
                self.changed(frame)
            }
            (9 | 10, _) => self.made_up(),
            (11, _) => {
                match self.byte() {
                    u8::MAX => self.wires[lane].borrow_mut().cut = true,
                    time => self.time.pass(4 * u64::from(time)),
                }
                return true;
            }
            _ => {
                self.honest_rounds = self.byte() >> (2 * (action % 4));
                return false;
            }
        };
        self.deliver(lane, frame);
        true
    }

    fn pass_all(&mut self) -> bool {
        let has_moved = self.collect();
        for (lane, wire) in self.lanes.iter_mut().zip(self.wires) {
            wire.borrow_mut().readable.extend(lane.frames.drain(..).flatten());
        }
        has_moved
    }
}

/// Streams with the abilities of shared memory. Every other long message is read in a single copy, as sevens.
struct Shared<'a> {
    streams: Streams<End<'a>, &'a Time, 2>,
    rank: u32,
    wires: &'a [RefCell<Wire>],
    /// Whom each channel leads to.
    peers: BTreeMap<ChannelId, u32>,
    is_in_place: bool,
    /// These are to be named when they have more, though no read has fallen short.
    consumed: BTreeSet<ChannelId>,
    /// What has been peeked at, or reserved.
    piece: Vec<u8>,
    has_single_copy: bool,
    has_preferred: bool,
}

impl Shared<'_> {
    fn with_more(&self) -> Option<ChannelId> {
        let wire = |channel: &ChannelId| self.wires[place(self.peers[channel], self.rank)].borrow();
        self.consumed.iter().find(|it| !wire(it).readable.is_empty() || wire(it).cut).copied()
    }
}

impl SingleCopy for Shared<'_> {
    fn least(&self) -> usize {
        150
    }

    fn prefers(&mut self, _: u64, _: bool) -> bool {
        self.has_preferred ^= true;
        self.has_preferred
    }

    fn pull(&mut self, _: u64, into: &mut [u8]) -> bool {
        into.fill(7);
        true
    }
}

impl Link for Shared<'_> {
    delegate::delegate! {
        to self.streams {
            fn now(&mut self) -> Instant;
            fn refresh(&mut self);
            fn incoming(&mut self) -> Option<Incoming>;
            fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError>;
            fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError>;
        }
    }

    fn ready(&mut self) -> Option<ChannelId> {
        let named = self.with_more().inspect(|channel| _ = self.consumed.remove(channel));
        named.or_else(|| self.streams.ready())
    }

    fn poll_at(&self) -> Instant {
        self.with_more().map_or_else(|| self.streams.poll_at(), |_| Instant::ZERO)
    }

    fn close(&mut self, channel: ChannelId) {
        self.consumed.remove(&channel);
        self.streams.close(channel);
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        self.peers.insert(channel, peer.0);
        self.streams.dial(channel, peer)
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(Incoming::Wired(peer)) = self.streams.incoming() {
            self.peers.insert(channel, peer.0);
        }
        self.streams.accept(channel);
    }

    fn is_private(&self, _: ChannelId) -> bool {
        true
    }

    fn is_in_place(&self, _: ChannelId) -> bool {
        self.is_in_place
    }

    /// As in a ring, the bytes may lie in two pieces.
    fn peek(&mut self, channel: ChannelId) -> &[u8] {
        let wire = self.wires[place(self.peers[&channel], self.rank)].borrow();
        wire.readable.as_slices().0.clone_into(&mut self.piece);
        &self.piece
    }

    fn consume(&mut self, channel: ChannelId, len: usize) {
        self.consumed.insert(channel);
        self.wires[place(self.peers[&channel], self.rank)].borrow_mut().readable.drain(..len);
    }

    fn reserve(&mut self, channel: ChannelId, len: usize) -> Option<&mut [u8]> {
        let wire = self.wires[place(self.rank, self.peers[&channel])].borrow();
        self.piece.resize(len, 0);
        (wire.written.len() + len <= CAPACITY).then_some(&mut self.piece)
    }

    fn commit(&mut self, channel: ChannelId, len: usize) {
        let mut wire = self.wires[place(self.rank, self.peers[&channel])].borrow_mut();
        wire.written.extend(&self.piece[..len]);
    }

    fn single_copy(&mut self, _: ChannelId) -> Option<&mut dyn SingleCopy> {
        if self.has_single_copy { Some(self) } else { None }
    }
}

impl Idle for Shared<'_> {
    delegate::delegate! {
        to self.streams {
            fn sleep(&mut self, until: Instant) -> Result<()>;
            fn wake_at(&mut self, until: Instant, waker: &std::task::Waker);
        }
    }
}

/// `program` goes on after each error, and returns how many there were. It is told a variant, from the input.
pub fn attack(input: &[u8], may_expose: bool, program: impl AsyncFn(&Comm<'_>, u8) -> usize) {
    let Some((&[setup, variant, honest_rounds], input)) = input.split_first_chunk() else { return };
    let (wires, time) =
        (<[RefCell<Wire>; (RANKS * (RANKS - 1)) as usize]>::default(), Time::default());
    let nodes = (0..RANKS).map(|rank| {
        let end = |peer| {
            (
                Rank(peer),
                End { inbound: &wires[place(peer, rank)], outbound: &wires[place(rank, peer)] },
            )
        };
        let streams = Streams::at_most((0..RANKS).filter(|&peer| peer != rank).map(end), &time);
        let link = Shared {
            streams,
            rank,
            wires: &wires,
            peers: BTreeMap::new(),
            is_in_place: setup & 64 != 0,
            consumed: BTreeSet::new(),
            piece: Vec::new(),
            has_single_copy: may_expose && setup & 8 != 0,
            has_preferred: false,
        };
        let mut limits = Limits::SMALLEST;
        limits.credit = if setup >> rank & 1 == 0 { 1024 } else { 0 };
        (limits.buffer, limits.scratch, limits.scratch_blocks) = (256, 4096, 16);
        (limits.collectives, limits.cache) = (8, 1 + usize::from(setup >> 4 & 3));
        let engine =
            Engine::new(config(rank, RANKS), link, HeapStorage::new(&limits, RANKS as usize));
        Local::new(engine.expect("valid limits"), HeapScratch::new(&limits))
    });
    let (nodes, run): (Vec<_>, _) =
        (nodes.collect(), async |world: &Comm<'_>| Ok(program(world, variant).await));
    let task = |node| {
        let mut job = Box::pin(job::run(node, &run));
        Box::pin(poll_fn(move |context| {
            let outcome = job.as_mut().poll(context);
            // Timers keep these programs from being stuck, so the input says whether the ranks claim to be.
            Guard::with_engine(node, |engine| {
                let is_stuck = engine.machine().is_stuck();
                engine.machine().look_for_deadlock(is_stuck || setup & 128 != 0)
            });
            outcome
        })) as Task<'_>
    };
    let tasks = nodes.iter().map(task).collect();
    let lanes = wires.iter().map(|_| Lane::default()).collect();
    let mut forger =
        Forger { input, wires: &wires, time: &time, lanes, seen: Vec::new(), honest_rounds };
    let is_flawless = play(tasks, &wires, &time, &mut forger);
    assert!(is_flawless || !input.is_empty(), "it fails with no meddling");
}
