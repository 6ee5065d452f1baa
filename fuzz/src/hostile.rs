//! A job in which any rank may turn hostile, with the key in its hand.
//!
//! Three real ranks run a program. After the handshakes, the input is a list of moves with whole frames:
//! pass one on, drop it, put it off, change it, replay any that has been seen, or make up one of any kind
//! from fields that have been. So frames are well formed, name live operations, and come in any order.
//! No rank may panic, and all must end once the wires are cut.

use std::cell::RefCell;
use std::collections::VecDeque;

use convoke_core::internals::{Lender, Pull};
use convoke_core::transport::{ChannelId, Engine, Idle, Incoming, Link, LinkError, Local, Streams};
use convoke_core::{Comm, Instant, Rank, Result, job};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

use crate::frames::{CODES, Field, Header, fields};
use crate::wire::{End, Meddler, Task, Time, Wire, config, play};

const RANKS: u32 = 3;
/// A greeting and a proof.
const HANDSHAKE: usize = 22 + 56;
/// A frame that announces more payload goes without.
const LONGEST: u64 = 4096;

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
            while let Some(len) = Header::of(&lane.partial).map(|it| it.len + it.payload as usize)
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
        let mut frame = vec![1 + self.byte() % CODES];
        for &field in fields(frame[0]).expect("every code has fields") {
            let back = self.byte().into();
            let headers = self.seen.iter().rev().filter_map(|frame| Header::of(frame));
            let mut known = headers.flat_map(|header| header.fields).filter(|it| it.0 == field);
            match known.nth(back) {
                Some((_, value)) => frame.extend(value),
                None => self.fill(&mut frame, field),
            }
        }
        frame
    }

    fn fill(&mut self, frame: &mut Vec<u8>, field: Field) {
        let start = frame.len();
        while field.of(&frame[start..]).is_none() {
            frame.push(self.byte());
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
        let count = match frame.first() {
            Some(3 | 11) => 9,
            Some(25) => 1,
            _ => return frame,
        };
        let len = Header::of(&frame).map_or(0, |header| header.len);
        let at = len + usize::from(self.byte()) % (frame.len() - len + 1);
        let more: Vec<_> = (0..self.byte() % 12).map(|_| self.byte()).collect();
        frame[count] = frame[count].wrapping_add(more.len() as u8);
        frame.splice(at..at, more);
        frame
    }

    /// With as much payload as it announces.
    fn deliver(&self, lane: usize, mut frame: Vec<u8>) {
        if let Some(header) = Header::of(&frame).filter(|header| header.payload <= LONGEST) {
            frame.resize(header.len + header.payload as usize, 0);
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

/// Streams on which long messages may be lent. Every other one is read so, as sevens.
struct Lending<'a> {
    streams: Streams<End<'a>, &'a Time, 2>,
    lends: bool,
    has_preferred: bool,
}

impl Pull for Lending<'_> {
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

impl Link for Lending<'_> {
    delegate::delegate! {
        to self.streams {
            fn now(&mut self) -> Instant;
            fn refresh(&mut self);
            fn ready(&mut self) -> Option<ChannelId>;
            fn poll_at(&self) -> Instant;
            fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError>;
            fn incoming(&mut self) -> Option<Incoming>;
            fn accept(&mut self, channel: ChannelId);
            fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError>;
            fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError>;
            fn close(&mut self, channel: ChannelId);
        }
    }

    /// As over shared memory, so that the shortcut is taken.
    fn read_soon(
        &mut self,
        channel: ChannelId,
        into: &mut [u8],
        _: bool,
    ) -> Result<usize, LinkError> {
        self.read(channel, [&mut [], into])
    }

    fn lender(&mut self, _: ChannelId) -> Option<Lender<'_>> {
        self.lends.then(|| Lender::new(self))
    }
}

impl Idle for Lending<'_> {
    delegate::delegate! {
        to self.streams {
            fn sleep(&mut self, until: Instant) -> Result<()>;
            fn wake_at(&mut self, until: Instant, waker: &std::task::Waker);
        }
    }
}

/// `program` goes on after each error, and returns how many there were. It is told a variant, from the input.
pub fn attack(input: &[u8], may_lend: bool, program: impl AsyncFn(&Comm<'_>, u8) -> usize) {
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
        let link = Lending { streams, lends: may_lend && setup & 8 != 0, has_preferred: false };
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
    let tasks = nodes.iter().map(|node| Box::pin(job::run(node, &run)) as Task<'_>).collect();
    let lanes = wires.iter().map(|_| Lane::default()).collect();
    let mut forger =
        Forger { input, wires: &wires, time: &time, lanes, seen: Vec::new(), honest_rounds };
    let is_flawless = play(tasks, &wires, &time, &mut forger);
    assert!(is_flawless || !input.is_empty(), "it fails with no meddling");
}
