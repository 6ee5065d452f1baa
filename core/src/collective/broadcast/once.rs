//! Broadcast on a LAN: the root sends each fragment once, to everybody, and the tree repairs.
//!
//! The root sends n bytes and what its children have missed. Each batch of up to 64 fragments costs
//! three short messages on every edge of the tree:
//!
//! 1. The root sends a batch, and a `Marker` follows it down the tree. Then it sends the next batch.
//! 2. A rank takes what it has heard of the marked batch, once no more of it is coming, and a `Report` goes up the tree.
//! 3. Ahead of the next marker, each rank asks its parent for what it has missed, and gets it.
//!
//! The root waits for the reports, so it is never more than two batches ahead of the slowest rank.
//! Nothing depends on any fragment being heard, and all else is ordinary messages of the collective.
//! The first marker has no batch. It names the run, which no earlier one's datagrams can pass for.
//!
//! Repairs come from the parent and not from the root, so they end after one try, and a board needs no connection to
//! every root. What is sent depends on what was lost, so this is a single step with a state machine of its own.

use core::ops::Range;
use core::task::{Poll, ready};
use core::time::Duration;

use crate::collective::raw::Raw;
use crate::collective::shape::Shape;
use crate::collective::transmitter::Transmitter;
use crate::collective::tree::{downstream, upstream};
use crate::link::Batch;
use crate::vocabulary::{AfterPoll, Caller, Handle};
use crate::wire::once::{MAX_NOTE, Marker, Note, Report, Way};
use crate::{Cause, Error, Instant, Result};

const FIRST_BATCH: u8 = 10;
/// A marker may overtake its batch, since many queues let short flows go first. A rank then looks this often,
/// until it has heard the batch's end, or for this long nothing.
const PAUSE: Duration = Duration::from_micros(100);
const QUIET: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
enum Step {
    SendNack,
    ReceiveRepair,
    Mark,
    /// These three are with one child.
    ReceiveNack,
    SendRepair,
    PassMarker,
    Listen,
    Pause,
    Collect,
    ReceiveReport,
    Report,
}

/// One rank's place in the steps above.
pub(crate) struct MulticastState {
    step: Step,
    child: u8,
    marker: Marker,
    /// Of this rank, and of the subtrees that have reported.
    report: Report,
    /// The batch before the marked one: its first fragment, and how many it has.
    first: usize,
    count: u8,
    /// Which of them this rank lacks, or the child that it is repairing.
    missing: u64,
    /// How far the fragments that were heard reach, and since when this rank has waited for more.
    reach: u64,
    since: Instant,
    /// At the root: the fragments that were sent after the marker, and the most that the next batch has.
    ahead: u8,
    limit: u8,
    has_shrunk: bool,
    /// A note may arrive over several polls.
    note: [u8; MAX_NOTE],
}

impl MulticastState {
    pub(crate) const NEW: Self = Self {
        step: Step::Mark,
        child: 0,
        marker: Marker::NONE,
        report: Report::NONE,
        first: 0,
        count: 0,
        missing: 0,
        reach: 0,
        since: Instant::ZERO,
        ahead: 0,
        limit: FIRST_BATCH,
        has_shrunk: false,
        note: [0; _],
    };

    /// Gives whether all the data has been passed on: if not, the tree must do that.
    pub(crate) fn advance(
        &mut self,
        transmitter: &mut Transmitter<'_, '_>,
        shape: &Shape<'_>,
        handle: &mut Handle,
    ) -> Poll<Result<bool>> {
        let (parent, len) = (upstream(shape), transmitter.memory.output.len());
        loop {
            let child = downstream(shape, parent).nth(self.child.into());
            self.step = match (self.step, parent, child) {
                (Step::SendNack, Some(parent), _) if self.count > 0 => {
                    ready!(say(transmitter, parent, self.missing, handle))?;
                    Step::ReceiveRepair
                }
                (Step::ReceiveRepair, Some(parent), _) if self.missing != 0 => {
                    ready!(self.move_gap(transmitter, parent, false, handle))?;
                    Step::ReceiveRepair
                }
                (Step::SendNack | Step::ReceiveRepair, ..) => Step::Mark,
                (Step::Mark, None, _) => {
                    self.lead(transmitter);
                    Step::ReceiveNack
                }
                (Step::Mark, Some(parent), _) => {
                    self.marker = ready!(self.hear(transmitter, parent, handle))?;
                    transmitter.agree(parent, self.marker.call)?;
                    Step::ReceiveNack
                }
                (Step::ReceiveNack, _, Some(child)) if self.count > 0 => {
                    self.missing = ready!(self.hear(transmitter, child, handle))?;
                    Step::SendRepair
                }
                (Step::SendRepair, _, Some(child)) if self.missing != 0 => {
                    ready!(self.move_gap(transmitter, child, true, handle))?;
                    Step::SendRepair
                }
                (Step::ReceiveNack | Step::SendRepair, _, Some(_)) => Step::PassMarker,
                (Step::PassMarker, _, Some(child)) => {
                    ready!(say(transmitter, child, self.marker, handle))?;
                    self.child += 1;
                    Step::ReceiveNack
                }
                (Step::ReceiveNack | Step::SendRepair | Step::PassMarker, _, None) => {
                    self.first = self.first.saturating_add(self.count.into());
                    (self.count, self.child) = (self.marker.count, 0);
                    let is_complete = self.bytes(0..0, len).start == len;
                    if is_complete || self.marker.way != Way::Once {
                        let Marker { id, way, .. } = self.marker;
                        transmitter.endpoint().multicast(|link| link.end(id, way == Way::Blocked));
                        return Poll::Ready(Ok(is_complete));
                    }
                    self.since = transmitter.endpoint().now();
                    Step::Listen
                }
                (Step::Listen, Some(_), _) if self.is_more_coming(transmitter) => Step::Pause,
                (Step::Listen, ..) => Step::Collect,
                (Step::Pause, ..) => {
                    let (endpoint, caller) = (transmitter.endpoint(), transmitter.caller);
                    ready!(endpoint.sleep(handle, endpoint.now() + PAUSE, caller))?;
                    Step::Listen
                }
                (Step::Collect, ..) => {
                    self.collect_heard(transmitter, parent.is_none());
                    Step::ReceiveReport
                }
                (Step::ReceiveReport, _, Some(child)) => {
                    let theirs = ready!(self.hear(transmitter, child, handle))?;
                    (self.report, self.child) = (self.report.and(theirs), self.child + 1);
                    Step::ReceiveReport
                }
                (Step::ReceiveReport, _, None) => Step::Report,
                (Step::Report, ..) => {
                    if let Some(parent) = parent {
                        ready!(say(transmitter, parent, self.report, handle))?;
                    }
                    self.child = 0;
                    Step::SendNack
                }
            };
            *handle = Handle::Unstarted;
        }
    }

    /// Where these fragments lie, counted from the `first`, in data of `len` bytes.
    fn bytes(&self, fragments: Range<usize>, len: usize) -> Range<usize> {
        let at = |fragment| {
            self.first.saturating_add(fragment).saturating_mul(self.marker.fragment.into()).min(len)
        };
        at(fragments.start)..at(fragments.end)
    }

    fn batch(&self, skip: u8) -> Batch {
        let Marker { id, fragment, .. } = self.marker;
        Batch { id, first: self.first as u64 + u64::from(skip), fragment: fragment.into() }
    }

    /// Sends or receives the first run of missing fragments.
    fn move_gap(
        &mut self,
        transmitter: &mut Transmitter<'_, '_>,
        peer: usize,
        sends: bool,
        handle: &mut Handle,
    ) -> Poll<Result<()>> {
        let start = self.missing.trailing_zeros();
        let end = start + (self.missing >> start).trailing_ones();
        let gap = self.bytes(start as usize..end as usize, transmitter.memory.output.len());
        let (raw, data) = (transmitter.raw(peer), &mut transmitter.memory.output[gap]);
        ready!(if sends { raw.send(data, handle) } else { raw.receive(data, handle) })?;
        self.missing &= u64::MAX.unbounded_shl(end);
        Poll::Ready(Ok(()))
    }

    fn hear<T: Note>(
        &mut self,
        transmitter: &Transmitter<'_, '_>,
        peer: usize,
        handle: &mut Handle,
    ) -> Poll<Result<T>> {
        let (raw, note) = (transmitter.raw(peer), &mut self.note[..T::LEN]);
        ready!(raw.receive(note, handle))?;
        let garbled = Error::Lost { rank: raw.peer, cause: Cause::Garbled };
        Poll::Ready(T::get(&mut &*note).ok().filter(T::is_sound).ok_or(garbled))
    }

    /// The root makes the next marker, from the reports on the last.
    fn lead(&mut self, transmitter: &mut Transmitter<'_, '_>) {
        let (Report { fragment, room, lost, deaf }, endpoint) =
            (self.report, transmitter.endpoint());
        if self.marker == Marker::NONE {
            let id = endpoint.multicast(|link| link.begin()).flatten();
            let way = if id.is_some() { Way::Once } else { Way::Tree };
            self.marker =
                Marker { id: id.unwrap_or(0), way, call: *transmitter.call, ..Marker::NONE };
            return;
        }
        // Loss at a steady low rate is the medium's, and going slower would not repair it.
        if lost > 2 + self.count / 16 {
            (self.limit, self.has_shrunk) = (self.limit / 2, true);
        } else if self.count > 0 {
            self.limit += if self.has_shrunk { 1 } else { self.limit };
        }
        self.limit = self.limit.min(room).clamp(1, Marker::MAX_COUNT);
        if let Some(rank) = deaf {
            endpoint.multicast(|link| link.complain(rank));
            self.marker.way = Way::Blocked;
        } else if room == 0 {
            self.marker.way = Way::Tree;
        } else if self.marker.fragment == 0 {
            self.marker.fragment = fragment;
            self.send_batch(transmitter);
        }
        self.marker.count = core::mem::take(&mut self.ahead);
    }

    fn send_batch(&mut self, transmitter: &mut Transmitter<'_, '_>) {
        let (batch, skip, data) =
            (self.batch(self.count), self.count.into(), &*transmitter.memory.output);
        let data = &data[self.bytes(skip..skip + usize::from(self.limit), data.len())];
        self.ahead = data.len().div_ceil(batch.fragment) as u8;
        // The marker must not wait behind this batch, or the wire would be idle after it.
        transmitter.endpoint().flush();
        transmitter.endpoint().multicast(|link| link.send(batch, data));
    }

    fn is_more_coming(&mut self, transmitter: &Transmitter<'_, '_>) -> bool {
        let (endpoint, end) = (transmitter.endpoint(), self.batch(self.count));
        let Some(reach) = endpoint.multicast(|link| link.reach(end.id)).flatten() else {
            return false;
        };
        if core::mem::replace(&mut self.reach, reach) != reach {
            self.since = endpoint.now();
        }
        reach < end.first && endpoint.now() - self.since < QUIET
    }

    fn collect_heard(&mut self, transmitter: &mut Transmitter<'_, '_>, is_root: bool) {
        let (batch, endpoint, me) = (self.batch(0), transmitter.endpoint(), transmitter.rank());
        let marked = self.bytes(0..self.count.into(), transmitter.memory.output.len());
        let data = &mut transmitter.memory.output[marked];
        let heard = endpoint
            .multicast(|link| if is_root { link.at_root() } else { link.take(batch, data) })
            .unwrap_or_default();
        self.missing = heard.missing;
        self.report = Report {
            fragment: heard.fragment,
            room: heard.room,
            lost: heard.missing.count_ones() as u8,
            deaf: heard.is_deaf.then_some(me),
        };
        if is_root && batch.fragment > 0 {
            self.send_batch(transmitter);
        }
    }
}

fn say<T: Note>(
    transmitter: &Transmitter<'_, '_>,
    peer: usize,
    note: T,
    handle: &mut Handle,
) -> Poll<Result<()>> {
    let mut bytes = [0; MAX_NOTE];
    note.encode(&mut bytes);
    // Notes that follow each other share a datagram.
    let caller = &Caller { after_poll: AfterPoll::More, ..*transmitter.caller };
    Raw { caller, ..transmitter.raw(peer) }.send(&bytes[..T::LEN], handle)
}
