//! The unexpected queue of one peer: its messages that have arrived and not yet been received, in the order sent.
//!
//! A record takes [`ENVELOPE_COST`] bytes and then the payload, which is exactly the credit that its sender has
//! paid. So after closing the gaps there is always room for what an honest peer sends, in whatever order the older
//! messages are taken.

use bytemuck::{Pod, Zeroable};

use super::OperationEntry;
use crate::vocabulary::Envelope;
use crate::wire::frame::{Announcement, ENVELOPE_COST, Label, Transfer};

/// In place of an owner: nobody has matched it; it is a gap.
pub(super) const NOBODY: u32 = u32::MAX;
const TAKEN: u32 = u32::MAX - 1;

/// Gaps of up to this many bytes in all are never worth closing early.
const SLACK: u32 = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Record {
    /// The receive that has matched it.
    pub(super) owner: u32,
    /// 1 if its payload follows, and 0 for a request to send.
    is_eager: u32,
    message: Announcement,
}

impl Record {
    #[inline]
    pub(super) fn new(envelope: &Envelope, request: Option<Transfer>, owner: u32) -> Self {
        let (label, send) = (Label::of(envelope), request.unwrap_or_default());
        let message = Announcement { label, len: envelope.len, send };
        Self { owner, is_eager: request.is_none().into(), message }
    }

    #[inline]
    pub(crate) fn envelope(&self) -> Envelope {
        self.message.label.envelope(self.message.len)
    }

    /// For a request to send, the send that has the payload.
    #[inline]
    pub(crate) fn request(&self) -> Option<Transfer> {
        (self.is_eager == 0).then_some(self.message.send)
    }

    #[inline]
    pub(super) fn payload(&self) -> u32 {
        self.is_eager * self.message.len as u32
    }

    /// The room that it takes.
    #[inline]
    pub(crate) fn cost(&self) -> u32 {
        self.payload() + ENVELOPE_COST as u32
    }

    #[inline]
    pub(crate) fn is_unclaimed(&self) -> bool {
        self.owner == NOBODY
    }

    #[inline]
    pub(super) fn is_gap(&self) -> bool {
        self.owner == TAKEN
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct State {
    start: u32,
    end: u32,
    /// The records before this place are in the index, so none of them may be written over.
    indexed: u32,
    /// The bytes that records take.
    live: u32,
}

impl State {
    pub(super) const EMPTY: Self = Self { start: 0, end: 0, indexed: 0, live: 0 };

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }
}

pub(super) struct Unexpected<'a> {
    pub(super) state: &'a mut State,
    pub(super) bytes: &'a mut [u8],
}

impl Unexpected<'_> {
    /// Appends a record that has been paid for, and returns its place. Those of `entries` may move.
    pub(super) fn push(&mut self, record: &Record, entries: &mut [OperationEntry]) -> u32 {
        let cost = record.cost();
        // A search steps over every gap, so they must not come to outnumber the records.
        let gaps = self.state.end - self.state.start - self.state.live;
        if (self.state.end + cost) as usize > self.bytes.len() || gaps > self.state.live + SLACK {
            self.close_gaps(entries);
        }
        let at = self.state.end;
        self.header(at).copy_from_slice(bytemuck::bytes_of(record));
        (self.state.end, self.state.live) = (at + cost, self.state.live + cost);
        at
    }

    #[inline]
    fn header(&mut self, at: u32) -> &mut [u8] {
        &mut self.bytes[at as usize..][..size_of::<Record>()]
    }

    #[inline]
    pub(super) fn get(&self, at: u32) -> Record {
        bytemuck::pod_read_unaligned(&self.bytes[at as usize..][..size_of::<Record>()])
    }

    #[inline]
    pub(super) fn payload(&mut self, at: u32, len: usize) -> &mut [u8] {
        &mut self.bytes[at as usize + ENVELOPE_COST..][..len]
    }

    #[inline]
    pub(super) fn set_owner(&mut self, at: u32, owner: u32) {
        self.header(at)[..size_of::<u32>()].copy_from_slice(&owner.to_le_bytes());
    }

    /// The first record at or after `from`, and its place.
    #[inline]
    pub(super) fn first_from(&self, from: u32) -> Option<(u32, Record)> {
        let mut at = self.state.start.max(from);
        while at < self.state.end {
            match self.get(at) {
                gap if gap.is_gap() => at += gap.cost(),
                record => return Some((at, record)),
            }
        }
        None
    }

    /// The same, but a gap counts too.
    #[inline]
    pub(super) fn place_from(&self, from: u32) -> Option<(u32, Record)> {
        let at = self.state.start.max(from);
        (at < self.state.end).then(|| (at, self.get(at)))
    }

    /// All records are being indexed. Returns where those begin that are not yet, or 0 if the index is void.
    pub(super) fn mark_indexed(&mut self) -> u32 {
        core::mem::replace(&mut self.state.indexed, self.state.end)
    }

    /// Returns the length of its payload.
    #[inline]
    pub(super) fn remove(&mut self, at: u32) -> u32 {
        let record = self.get(at);
        self.set_owner(at, TAKEN);
        self.state.live -= record.cost();
        if self.state.live == 0 {
            *self.state = State::EMPTY;
        } else if at + record.cost() == self.state.end && at >= self.state.indexed {
            self.state.end = at;
        } else if at == self.state.start {
            self.state.start = self.first_from(at).map_or(at, |(first, _)| first);
        }
        record.payload()
    }

    #[cold]
    fn close_gaps(&mut self, entries: &mut [OperationEntry]) {
        let (mut next, mut to) = (0, 0);
        while let Some((from, record)) = self.first_from(next) {
            next = from + record.cost();
            self.bytes.copy_within(from as usize..next as usize, to as usize);
            if let Some(owner) = entries.get_mut(record.owner as usize) {
                owner.remote.entry = to;
            }
            to += record.cost();
        }
        (self.state.start, self.state.end, self.state.indexed) = (0, to, 0);
    }
}
