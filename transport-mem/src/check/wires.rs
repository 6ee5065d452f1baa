//! Links on which every byte arrives at once, between ranks that are all connected.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Read;
use std::rc::Rc;
use std::task::Waker;

use convoke_core::internals::{Ballot, Launcher};
use convoke_core::transport::{ChannelId, Idle, Incoming, Link, LinkError};
use convoke_core::{Error, Instant, Rank, Result};

use super::step::Ranks;

pub(super) struct Wires {
    /// The engines' clock. It stands still unless the job is stuck.
    pub(super) now: Instant,
    ranks: usize,
    /// From the rank `index % ranks` to the rank `index / ranks`.
    bytes: Vec<VecDeque<u8>>,
    /// For each rank, the peers that have written or closed.
    news: Vec<Ranks>,
    /// For each rank, the peers to which its connection is closed.
    closed: Vec<Ranks>,
}

impl Wires {
    pub(super) fn new(ranks: usize) -> Self {
        let (bytes, none) = (vec![VecDeque::new(); ranks * ranks], vec![Ranks::NONE; ranks]);
        Self { now: Instant::from_nanos(1), ranks, bytes, news: none.clone(), closed: none }
    }

    pub(super) fn has_news(&self, rank: usize) -> bool {
        self.news[rank] != Ranks::NONE
    }

    fn close(&mut self, rank: usize, peer: usize) {
        self.closed[rank] |= Ranks::only(peer);
        self.closed[peer] |= Ranks::only(rank);
        self.news[peer] |= Ranks::only(rank);
    }

    pub(super) fn cut_off(&mut self, rank: usize) {
        (0..self.ranks).filter(|&peer| peer != rank).for_each(|peer| self.close(rank, peer));
    }
}

pub(super) struct Wire {
    pub(super) wires: Rc<RefCell<Wires>>,
    pub(super) rank: usize,
    /// Each peer, and its channel.
    pub(super) channels: Vec<(usize, ChannelId)>,
}

impl Wire {
    /// Channel 0 is the rank's own.
    fn peer(&self, channel: ChannelId) -> usize {
        self.channels[channel.index() - 1].0
    }
}

impl Link for Wire {
    fn now(&mut self) -> Instant {
        self.wires.borrow().now
    }

    fn refresh(&mut self) {}

    fn ready(&mut self) -> Option<ChannelId> {
        let news = &mut self.wires.borrow_mut().news[self.rank];
        let &(peer, channel) = self.channels.iter().find(|(peer, _)| news.has(*peer))?;
        *news = news.without(peer);
        Some(channel)
    }

    fn poll_at(&self) -> Instant {
        if self.wires.borrow().has_news(self.rank) { Instant::ZERO } else { Instant::NEVER }
    }

    fn dial(&mut self, _: ChannelId, _: Rank) -> Result<(), LinkError> {
        Err(LinkError::Unreachable)
    }

    fn incoming(&mut self) -> Option<Incoming> {
        None
    }

    fn accept(&mut self, _: ChannelId) {}

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let (wires, peer) = (&mut *self.wires.borrow_mut(), self.peer(channel));
        let bytes = &mut wires.bytes[self.rank * wires.ranks + peer];
        if wires.closed[self.rank].has(peer) {
            if bytes.is_empty() {
                return Err(LinkError::Closed);
            }
            wires.news[self.rank] |= Ranks::only(peer);
        }
        bytes.make_contiguous();
        Ok(buffers.map(|buffer| bytes.read(buffer).unwrap_or(0)).iter().sum())
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let (wires, peer) = (&mut *self.wires.borrow_mut(), self.peer(channel));
        if wires.closed[self.rank].has(peer) {
            return Err(LinkError::Closed);
        }
        buffers.iter().for_each(|&bytes| wires.bytes[peer * wires.ranks + self.rank].extend(bytes));
        wires.news[peer] |= Ranks::only(self.rank);
        Ok(buffers[0].len() + buffers[1].len())
    }

    fn launcher(&mut self) -> Option<&mut dyn Launcher> {
        Some(self)
    }

    fn close(&mut self, channel: ChannelId) {
        self.wires.borrow_mut().close(self.rank, self.peer(channel));
    }
}

/// No wire is ever cut, so a rank that is lost has ended, and there is no other side.
impl Launcher for Wire {
    fn record(&mut self, _: Ballot) {}

    fn death(&mut self, _: Rank, _: u32) -> Option<Ballot> {
        Some(Ballot::BLANK)
    }
}

/// It is the proxy that waits.
impl Idle for Wire {
    fn sleep(&mut self, _: Instant) -> Result<()> {
        Err(Error::Usage("a checked rank's engine cannot wait"))
    }

    fn wake_at(&mut self, _: Instant, _: &Waker) {}
}
