//! A receive in progress.
//!
//! It takes a message of any type and length, since MPI uses up even one that is too long, and judges it afterwards. The
//! engine moves only what the buffer that is lent has room for. So where the program's is strided or too short, one of the
//! library's is lent, and emptied after each poll.

use std::task::Poll;

use convoke::ElementType;
use convoke::endpoint::{Arrival, Caller, Handle, Wanted};
use convoke_core::internals::Moved;

use super::{PIECE, cancel_if_unmatched, wanted};
use crate::abi::{ANY_SOURCE, ANY_TAG, BYTE, ERR_TRUNCATE, ERR_TYPE};
use crate::argument::Address;
use crate::comm::Comm;
use crate::datatype::signature::Verdict;
use crate::datatype::{Data, Datatype};
use crate::error::Error;
use crate::handle::Object;
use crate::rank::rank;
use crate::report;
use crate::status::Outcome;

pub(crate) struct Receiving {
    wanted: Wanted,
    handle: Handle,
    data: Data,
    staging: Option<Box<Staging>>,
    /// A matched probe has chosen its message.
    is_probed: bool,
}

#[derive(Default)]
struct Staging {
    bytes: Vec<u8>,
    /// Where those lie in the payload, and how much of the payload has been dealt with.
    start: usize,
    done: usize,
}

impl Staging {
    /// Unpacks the payload up to `end`, or as far as the program has room.
    fn empty(&mut self, end: usize, data: &Data) {
        let kept = end.min(data.len);
        if kept > self.done {
            data.unpack(self.done, &self.bytes[self.done - self.start..kept - self.start]);
        }
        self.done = self.done.max(end);
    }
}

impl Receiving {
    #[inline(always)]
    pub(crate) fn new(wanted: Wanted, data: Data) -> Self {
        let len = data.len;
        Self {
            wanted,
            handle: Handle::Unstarted,
            staging: data.start.is_none().then(|| staging(len)),
            data,
            is_probed: false,
        }
    }

    /// The `handle` is a matched probe's.
    pub(super) fn probed(wanted: Wanted, handle: Handle, data: Data) -> Self {
        Self { handle, is_probed: true, ..Self::new(wanted, data) }
    }

    /// One that takes any message, and drops it.
    pub(crate) fn of_anything(comm: &Comm) -> Option<Self> {
        let nothing = Data::new(Address(0), 0, Datatype::find(BYTE).ok()?).ok()?;
        Some(Self::new(wanted(comm, ANY_SOURCE, ANY_TAG).ok()??, nothing))
    }

    #[cold]
    pub(crate) fn restart(&mut self) {
        *self = Self::new(self.wanted, self.data.clone());
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, comm: &Comm, caller: &Caller<'_>) -> Poll<Outcome> {
        loop {
            // The engine wakes a new one that lacks room.
            let is_first = self.handle == Handle::Unstarted;
            let buffer = match &mut self.staging {
                None => self.data.bytes().unwrap_or_default(),
                Some(staging) => &mut staging.bytes,
            };
            match &rank().endpoint().receive(&mut self.handle, &self.wanted, buffer, caller) {
                Poll::Ready(Ok(arrival)) => return Poll::Ready(self.conclude(comm, arrival)),
                // Its sender has cancelled the message, so it was never sent.
                Poll::Ready(Err(convoke::Error::Cancelled { .. })) if !self.is_probed => {
                    self.restart()
                }
                Poll::Ready(Err(error)) => return Poll::Ready(Outcome::of(Err((*error).into()))),
                Poll::Pending if !is_first && self.make_room() => {}
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    /// Returns whether the next poll can lend more.
    #[inline(never)]
    fn make_room(&mut self) -> bool {
        let Handle::Started(id) = self.handle else { return false };
        let Moved { done, len } = rank().engine().moved(id);
        let (done, len, room) = (done as usize, len as usize, self.data.len);
        // Until it has a match, the length is what it has asked for.
        if len as u64 == self.wanted.envelope.len
            || self.staging.is_none() && (len <= room || done < room)
        {
            return false;
        }
        let staging =
            self.staging.get_or_insert_with(|| Box::new(Staging { done, ..Staging::default() }));
        let has_moved = len > PIECE && done > staging.start;
        if has_moved {
            staging.empty(done, &self.data);
            staging.start = done;
            rank().engine().engine(|machine| machine.take_piece(id));
        }
        let has_grown = staging.bytes.len() < len.min(PIECE);
        if has_grown {
            staging.bytes.resize(len.min(PIECE), 0);
        }
        has_moved || has_grown
    }

    #[inline(always)]
    fn conclude(&mut self, comm: &Comm, arrival: &Arrival) -> Outcome {
        let (mut outcome, len) = (describe(comm, arrival), arrival.envelope.len as usize);
        if outcome.tag < 0 {
            outcome.tag = comm.pairings.tag(outcome.source, arrival.envelope.tag);
        }
        if let Some(staging) = &mut self.staging {
            staging.empty(len, &self.data);
        }
        let sent = bytemuck::cast(arrival.envelope.signature);
        if len > self.data.len || Some(sent) != self.data.datatype.uniform {
            self.judge(&mut outcome, arrival, sent);
        }
        outcome
    }

    #[cold]
    fn judge(
        &self,
        outcome: &mut Outcome,
        &Arrival { source, envelope, .. }: &Arrival,
        sent: ElementType,
    ) {
        let (Data { datatype, len: room, .. }, tag, len) =
            (&self.data, envelope.tag, envelope.len as usize);
        let words = || {
            let (count, own) = (len / sent.size().max(1), rank().job.rank());
            format!("rank {source} sent {count} × {sent} with tag {tag}, but rank {own}")
        };
        if len > *room {
            let error = Error::new(
                ERR_TRUNCATE,
                format!("{} has room for {room} of those {len} bytes", words()),
            );
            (outcome.bytes, outcome.error) = (*room as u64, Some(error));
            return;
        }
        let mismatch = || format!("{} is receiving {}", words(), datatype.describe());
        match datatype.signature.judge(sent, len) {
            Verdict::Same => {}
            Verdict::OtherSign => report::warning("sign", mismatch()),
            Verdict::Different => {
                outcome.error = Some(Error::new(ERR_TYPE, mismatch()).ending_job())
            }
        }
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Option<convoke::Rank> {
        self.wanted.from
    }

    /// Takes a message that is of its type and fits, if it owns nothing. It is then complete.
    #[inline(always)]
    pub(crate) fn accept(
        &mut self,
        comm: &Comm,
        arrival: &Arrival,
        payload: &[u8],
    ) -> Option<Outcome> {
        let (outcome, sent) = (describe(comm, arrival), bytemuck::cast(arrival.envelope.signature));
        (self.is_plain() && outcome.tag >= 0 && Some(sent) == self.data.datatype.uniform)
            .then_some(())?;
        self.data.bytes()?.get_mut(..payload.len())?.copy_from_slice(payload);
        Some(outcome)
    }

    /// Whether it owns nothing.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.staging.is_none() && !self.data.datatype.is_made()
    }

    pub(crate) fn cancel(&mut self) -> bool {
        cancel_if_unmatched(&mut self.handle)
    }
}

/// A long one has its room only once it has a match.
#[cold]
fn staging(len: usize) -> Box<Staging> {
    Box::new(Staging { bytes: vec![0; if len <= PIECE { len } else { 0 }], ..Staging::default() })
}

#[inline(always)]
pub(super) fn describe(comm: &Comm, Arrival { source, envelope, .. }: &Arrival) -> Outcome {
    let source = comm.peers().place(source.0).map_or(ANY_SOURCE, |source| source as i32);
    Outcome { source, tag: envelope.tag as i32, bytes: envelope.len, ..Outcome::EMPTY }
}
