//! A link whose other side is a test, which says what arrives and checks what has been written.

use std::collections::VecDeque;

use super::{ChannelId, Incoming, Link, LinkError, SingleCopy};
use crate::vocabulary::{Instant, Rank};

/// Both directions of one channel.
#[derive(Default)]
pub(crate) struct Pipe {
    pub(crate) is_open: bool,
    /// What has arrived and not been read, and what has been written and not been checked.
    pub(crate) inbound: Vec<u8>,
    pub(crate) outbound: Vec<u8>,
    /// The most that `outbound` holds, if there is a limit.
    pub(crate) capacity: Option<usize>,
    /// The other end is gone: writes fail, and so do reads once `inbound` is empty.
    is_broken: bool,
    /// The bytes that `read` and `write` have copied.
    pub(crate) copied: usize,
    reserved: Vec<u8>,
}

impl Pipe {
    fn room(&self) -> usize {
        self.capacity.map_or(usize::MAX, |most| most.saturating_sub(self.outbound.len()))
    }
}

#[derive(Default)]
pub(crate) struct Scripted {
    pub(crate) now: Instant,
    pub(crate) is_in_place: bool,
    /// Others could read the bytes.
    pub(crate) is_exposed: bool,
    /// New connections get no answer.
    pub(crate) is_down: bool,
    /// The ranks from this one on share a host.
    pub(crate) shared_host: Option<u32>,
    pub(crate) pipes: [Pipe; 12],
    /// The channel and rank of each dial, and how dials fail if they do.
    pub(crate) dials: Vec<(u32, u32)>,
    pub(crate) dial_error: Option<LinkError>,
    pub(crate) callers: VecDeque<Incoming>,
    /// The peer's memory, from address 0 on, if that can be read.
    pub(crate) memory: Option<Vec<u8>>,
    /// What arrives during the next spin, and on which channel.
    pub(crate) late: Option<(u32, Vec<u8>)>,
    news: VecDeque<ChannelId>,
}

impl Scripted {
    pub(crate) fn pipe(&mut self, channel: u32) -> &mut Pipe {
        &mut self.pipes[channel as usize]
    }

    /// These bytes arrive.
    pub(crate) fn send(&mut self, channel: u32, bytes: &[u8]) {
        self.pipe(channel).inbound.extend(bytes);
        self.news.push_back(ChannelId(channel));
    }

    /// The other end closes.
    pub(crate) fn hang_up(&mut self, channel: u32) {
        self.pipe(channel).is_broken = true;
        self.news.push_back(ChannelId(channel));
    }

    /// What has been written since the last call. That makes room.
    pub(crate) fn take(&mut self, channel: u32) -> Vec<u8> {
        if self.pipe(channel).capacity.is_some() {
            self.news.push_back(ChannelId(channel));
        }
        core::mem::take(&mut self.pipe(channel).outbound)
    }

    /// Exactly these have been written.
    #[track_caller]
    pub(crate) fn expect(&mut self, channel: u32, frames: &[Vec<u8>]) {
        assert_eq!(self.take(channel), frames.concat(), "on channel {channel}");
    }

    fn open(&mut self, channel: ChannelId) {
        assert!(!self.pipe(channel.0).is_open, "{channel:?} is in use");
        *self.pipe(channel.0) =
            Pipe { is_open: true, capacity: self.is_down.then_some(0), ..Pipe::default() };
    }

    fn opened(&mut self, channel: ChannelId) -> &mut Pipe {
        assert!(self.pipe(channel.0).is_open, "{channel:?} is closed");
        self.pipe(channel.0)
    }
}

impl Link for Scripted {
    fn now(&mut self) -> Instant {
        self.now
    }

    fn refresh(&mut self) {}

    fn ready(&mut self) -> Option<ChannelId> {
        self.news.pop_front()
    }

    fn poll_at(&self) -> Instant {
        if self.news.is_empty() { Instant::NEVER } else { Instant::ZERO }
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        self.dials.push((channel.0, peer.0));
        self.dial_error.map_or(Ok(()), Err).map(|()| self.open(channel))
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.callers.front().copied()
    }

    fn accept(&mut self, channel: ChannelId) {
        self.callers.pop_front().expect("a caller");
        self.open(channel);
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let pipe = self.opened(channel);
        if pipe.inbound.is_empty() && pipe.is_broken {
            return Err(LinkError::Closed);
        }
        let places = buffers.into_iter().flatten();
        let len = places.zip(&pipe.inbound).map(|(to, from)| *to = *from).count();
        pipe.inbound.drain(..len);
        pipe.copied += len;
        if pipe.is_broken {
            self.news.push_back(channel);
        }
        Ok(len)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let (pipe, bytes) = (self.opened(channel), buffers.concat());
        if pipe.is_broken {
            return Err(LinkError::Closed);
        }
        let len = bytes.len().min(pipe.room());
        pipe.outbound.extend(&bytes[..len]);
        pipe.copied += len;
        Ok(len)
    }

    fn is_private(&self, _: ChannelId) -> bool {
        !self.is_exposed
    }

    fn host(&self, rank: Rank) -> u32 {
        rank.0.min(self.shared_host.unwrap_or(u32::MAX))
    }

    fn is_in_place(&self, _: ChannelId) -> bool {
        self.is_in_place
    }

    fn peek(&mut self, channel: ChannelId) -> &[u8] {
        &self.opened(channel).inbound
    }

    fn consume(&mut self, channel: ChannelId, len: usize) {
        self.opened(channel).inbound.drain(..len);
        if !self.opened(channel).inbound.is_empty() {
            self.news.push_back(channel);
        }
    }

    fn reserve(&mut self, channel: ChannelId, len: usize) -> Option<&mut [u8]> {
        let pipe = self.opened(channel);
        pipe.reserved = vec![0xee; len];
        (len <= pipe.room() && !pipe.is_broken).then_some(&mut pipe.reserved)
    }

    fn commit(&mut self, channel: ChannelId, len: usize) {
        let pipe = self.opened(channel);
        assert_eq!(len, pipe.reserved.len());
        pipe.outbound.append(&mut pipe.reserved);
    }

    fn spin(&mut self, _: Option<ChannelId>) -> Option<ChannelId> {
        self.late.take().into_iter().for_each(|(channel, bytes)| self.send(channel, &bytes));
        self.ready()
    }

    fn single_copy(&mut self, _: ChannelId) -> Option<&mut dyn SingleCopy> {
        self.memory.as_mut().map(|memory| memory as _)
    }

    fn close(&mut self, channel: ChannelId) {
        self.opened(channel).is_open = false;
    }
}

impl SingleCopy for Vec<u8> {
    fn least(&self) -> usize {
        1
    }

    fn prefers(&mut self, _: u64, _: bool) -> bool {
        true
    }

    fn pull(&mut self, address: u64, into: &mut [u8]) -> bool {
        let bytes = self.get(address as usize..address as usize + into.len());
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}
