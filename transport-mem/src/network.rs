//! The wires between the simulated ranks, and their clock.

use std::collections::VecDeque;
use std::task::Waker;

use convoke_core::Instant;
use convoke_core::transport::{ChannelId, LinkError};

/// One end of a connection. Its other end has the number with the lowest bit flipped.
pub(crate) type EndId = usize;

#[derive(Default)]
struct End {
    rank: usize,
    /// None until it has been accepted.
    channel: Option<ChannelId>,
    inbound: VecDeque<u8>,
    closed: bool,
}

pub(crate) struct Host {
    pub(crate) backlog: VecDeque<EndId>,
    pub(crate) news: Vec<ChannelId>,
    pub(crate) listening: bool,
    pub(crate) waker: Option<Waker>,
    pub(crate) alarm: Instant,
}

pub(crate) struct Network {
    pub(crate) now: Instant,
    pub(crate) random: fastrand::Rng,
    pub(crate) hosts: Vec<Host>,
    /// No host's alarm is earlier.
    pub(crate) first_alarm: Instant,
    ends: Vec<End>,
    capacity: usize,
}

impl Network {
    pub(crate) fn new(ranks: usize, seed: u64, capacity: usize) -> Self {
        let host = || Host {
            backlog: VecDeque::new(),
            news: Vec::new(),
            listening: true,
            waker: None,
            alarm: Instant::NEVER,
        };
        Self {
            now: Instant::ZERO,
            random: fastrand::Rng::with_seed(seed),
            hosts: std::iter::repeat_with(host).take(ranks).collect(),
            first_alarm: Instant::NEVER,
            ends: Vec::new(),
            capacity,
        }
    }

    fn wake(&mut self, rank: usize) {
        if let Some(waker) = self.hosts[rank].waker.take() {
            waker.wake();
        }
    }

    /// Wakes the hosts whose alarms are due.
    pub(crate) fn ring_alarms(&mut self) {
        if self.first_alarm > self.now {
            return;
        }
        self.first_alarm = Instant::NEVER;
        for rank in 0..self.hosts.len() {
            if self.hosts[rank].alarm <= self.now {
                self.hosts[rank].alarm = Instant::NEVER;
                self.wake(rank);
            }
            self.first_alarm = self.first_alarm.min(self.hosts[rank].alarm);
        }
    }

    fn notify(&mut self, end: EndId) {
        let End { rank, channel: Some(channel), closed: false, .. } = self.ends[end] else {
            return;
        };
        if !self.hosts[rank].news.contains(&channel) {
            self.hosts[rank].news.push(channel);
        }
        self.wake(rank);
    }

    pub(crate) fn connect(
        &mut self,
        from: usize,
        channel: ChannelId,
        to: usize,
    ) -> Result<EndId, LinkError> {
        if !self.hosts[to].listening {
            return Err(LinkError::Unreachable);
        }
        let end = self.ends.len();
        self.ends.push(End { rank: from, channel: Some(channel), ..End::default() });
        self.ends.push(End { rank: to, ..End::default() });
        self.hosts[to].backlog.push_back(end + 1);
        self.wake(to);
        Ok(end)
    }

    pub(crate) fn attach(&mut self, end: EndId, channel: ChannelId) {
        self.ends[end].channel = Some(channel);
    }

    /// Half the time all that is `possible`, and else any part of it.
    fn portion(&mut self, possible: usize) -> usize {
        if self.random.bool() { possible } else { self.random.usize(0..=possible) }
    }

    pub(crate) fn read(&mut self, end: EndId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let (waiting, peer_closed) = (self.ends[end].inbound.len(), self.ends[end ^ 1].closed);
        if waiting == 0 {
            return if peer_closed { Err(LinkError::Closed) } else { Ok(0) };
        }
        let len = self.portion(waiting.min(buffers[0].len() + buffers[1].len()));
        let mut bytes = self.ends[end].inbound.drain(..len);
        buffers.into_iter().flatten().zip(&mut bytes).for_each(|(place, byte)| *place = byte);
        drop(bytes);
        if len < waiting || peer_closed {
            self.notify(end);
        }
        if waiting == self.capacity {
            self.notify(end ^ 1);
        }
        Ok(len)
    }

    pub(crate) fn write(&mut self, end: EndId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        if self.ends[end ^ 1].closed {
            return Err(LinkError::Closed);
        }
        let room = self.capacity - self.ends[end ^ 1].inbound.len();
        let possible = room.min(buffers[0].len() + buffers[1].len());
        let len = self.portion(possible);
        let first = len.min(buffers[0].len());
        self.ends[end ^ 1].inbound.extend(&buffers[0][..first]);
        self.ends[end ^ 1].inbound.extend(&buffers[1][..len - first]);
        if len < possible {
            self.notify(end);
        }
        if len > 0 {
            self.notify(end ^ 1);
        }
        Ok(len)
    }

    /// As in TCP, closing with bytes unread resets the connection, and loses what was written.
    pub(crate) fn close(&mut self, end: EndId) {
        if !std::mem::take(&mut self.ends[end].inbound).is_empty() {
            self.ends[end ^ 1].inbound.clear();
        }
        self.ends[end].closed = true;
        self.notify(end ^ 1);
    }
}
