//! Messages from one peer that have arrived and not yet been received, in the order sent.
//!
//! A record is a header of [`ENVELOPE_COST`] bytes and then the payload, which is exactly the
//! credit that its sender paid. So after closing the gaps there is always room for what an honest
//! peer sends, in whatever order the older messages are taken.

use super::OperationEntry;
use super::list::NIL;
use super::slot::Phase;
use crate::Cause;
use crate::wire::codec::{Wire, fields};
use crate::wire::frame::{ENVELOPE_COST, Envelope, Handle};

/// In place of an owner: the record is a gap.
const TAKEN: u32 = NIL - 1;

/// Gaps of up to this many bytes in all are never worth closing early.
const SLACK: u32 = 512;

#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// The receive that has matched it, or `NIL`.
    pub(super) owner: u32,
    pub(super) envelope: Envelope,
    /// For an offer, the send that has the payload.
    pub(super) offer: Option<Handle>,
}

fields!(Record: owner, envelope, offer);

impl Record {
    /// The credit that it takes.
    pub(super) fn cost(&self) -> u64 {
        self.payload().saturating_add(ENVELOPE_COST as u64)
    }

    pub(super) fn payload(&self) -> u64 {
        if self.offer.is_some() { 0 } else { self.envelope.len }
    }

    pub(super) fn is_unclaimed(&self) -> bool {
        self.owner == NIL
    }

    pub(super) fn is_gap(&self) -> bool {
        self.owner == TAKEN
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct InboxState {
    start: u32,
    end: u32,
    /// The records before this place are in the index, so none of them may be written over.
    indexed: u32,
    /// Credit that records take.
    live: u32,
    /// Credit that is free again, and has not been returned.
    pub(super) owed: u32,
}

impl InboxState {
    pub(super) const EMPTY: Self = Self { start: 0, end: 0, indexed: 0, live: 0, owed: 0 };

    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }
}

pub(super) struct Inbox<'a> {
    pub(super) state: &'a mut InboxState,
    pub(super) bytes: &'a mut [u8],
    pub(super) slots: &'a mut [OperationEntry],
}

impl Inbox<'_> {
    /// Fails if the peer has not the credit for `record`.
    pub(super) fn admit(&self, record: &Record) -> Result<(), Cause> {
        let credit = self.bytes.len() as u64 - u64::from(self.state.live + self.state.owed);
        if record.cost() <= credit { Ok(()) } else { Err(Cause::Garbled) }
    }

    /// Appends an admitted record, and returns its place.
    pub(super) fn push(&mut self, record: &Record) -> u32 {
        let cost = record.cost() as u32;
        // A search steps over every gap, so they must not come to outnumber the records.
        let gaps = self.state.end - self.state.start - self.state.live;
        if (self.state.end + cost) as usize > self.bytes.len() || gaps > self.state.live + SLACK {
            self.close_gaps();
        }
        let at = self.state.end;
        record.encode(&mut self.bytes[at as usize..][..ENVELOPE_COST]);
        self.state.end += cost;
        self.state.live += cost;
        at
    }

    #[inline]
    pub(super) fn get(&self, at: u32) -> Record {
        match Record::get(&mut &self.bytes[at as usize..]) {
            Ok(record) => record,
            Err(_) => unreachable!("only `push` writes records"),
        }
    }

    pub(super) fn payload(&mut self, at: u32, len: usize) -> &mut [u8] {
        &mut self.bytes[at as usize + ENVELOPE_COST..][..len]
    }

    /// The last `len` bytes of the newest record.
    pub(super) fn tail(&mut self, len: u32) -> &mut [u8] {
        &mut self.bytes[(self.state.end - len) as usize..self.state.end as usize]
    }

    pub(super) fn owner(&self, at: u32) -> u32 {
        u32::get(&mut &self.bytes[at as usize..]).unwrap_or(NIL)
    }

    pub(super) fn set_owner(&mut self, at: u32, owner: u32) {
        owner.encode(&mut self.bytes[at as usize..]);
    }

    /// The oldest record that satisfies `test`, and its place.
    #[inline]
    pub(super) fn find(&self, test: impl FnMut(&Record) -> bool) -> Option<(u32, Record)> {
        self.find_from(0, test)
    }

    /// The same, from the record at `from` on.
    #[inline]
    pub(super) fn find_from(
        &self,
        from: u32,
        mut test: impl FnMut(&Record) -> bool,
    ) -> Option<(u32, Record)> {
        self.places(from).find(|(_, record)| !record.is_gap() && test(record))
    }

    /// The records and gaps from the one at `from` on.
    #[inline]
    pub(super) fn places(&self, from: u32) -> impl Iterator<Item = (u32, Record)> {
        let mut next = self.state.start.max(from);
        core::iter::from_fn(move || {
            let (at, record) = (next < self.state.end).then(|| (next, self.get(next)))?;
            next += record.cost() as u32;
            Some((at, record))
        })
    }

    /// All records are being indexed. Returns where those begin that are not yet, or 0 if the index is void.
    pub(super) fn mark_indexed(&mut self) -> u32 {
        core::mem::replace(&mut self.state.indexed, self.state.end)
    }

    /// `payload` is the length of what follows the record's header.
    pub(super) fn remove(&mut self, at: u32, payload: u64) {
        let cost = payload as u32 + ENVELOPE_COST as u32;
        self.set_owner(at, TAKEN);
        self.state.live -= cost;
        self.state.owed += cost;
        if self.state.live == 0 {
            (self.state.start, self.state.end, self.state.indexed) = (0, 0, 0);
        } else if at + cost == self.state.end && at >= self.state.indexed {
            self.state.end = at;
        } else if at == self.state.start {
            self.state.start = self.find(|_| true).map_or(at, |(first, _)| first);
        }
    }

    fn close_gaps(&mut self) {
        let (mut from, mut to) = (self.state.start, 0);
        while from < self.state.end {
            let record = self.get(from);
            let cost = record.cost() as u32;
            if !record.is_gap() {
                self.bytes.copy_within(from as usize..(from + cost) as usize, to as usize);
                if record.owner != NIL {
                    self.slots[record.owner as usize].phase = Phase::Stored { record: to };
                }
                to += cost;
            }
            from += cost;
        }
        (self.state.start, self.state.end, self.state.indexed) = (0, to, 0);
    }
}
