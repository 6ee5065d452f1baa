//! One poll of a send, a receive or a probe. Every message takes this path, whoever polls it and however.

use core::task::Poll;

use super::Machine;
use crate::connection::LOOPBACK;
use crate::matching::{ANY, Fault, OperationEntry, Phase};
use crate::vocabulary::{
    AfterPoll, Arrival, Caller, ElementType, Error, FINISHED, HOSTED, Handle, Intent, Limit,
    Outgoing, Rank, Result, Tag, Wanted, lines,
};

/// How often one poll of a receive goes back to its channel.
const PIECES: usize = 16;

impl Machine<'_> {
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn send(
        &mut self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        bytes: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        if *handle == Handle::Unstarted && self.send_eager(outgoing, bytes) {
            *handle = Handle::Finished;
            if caller.after_poll == AfterPoll::Wait {
                self.flush();
            }
            return Poll::Ready(Ok(()));
        }
        self.send_by_entry(handle, outgoing, bytes, caller)
    }

    #[inline]
    fn send_eager(&mut self, outgoing: &Outgoing, bytes: &[u8]) -> bool {
        for is_last in [false, true] {
            let Some(channel) = self.matching.channel_for_eager(outgoing) else { break };
            if is_last || self.matching.peers.channel(channel).credit.covers(bytes.len()) {
                return self.matching.put_eager(channel, &outgoing.envelope, bytes);
            }
            // A rank that only sends does not read, so credit may be waiting.
            self.round();
        }
        false
    }

    #[inline(never)]
    fn send_by_entry(
        &mut self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        bytes: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let id = match self.resume(handle, |machine| machine.matching.start_send(outgoing)) {
            Ok(id) => id,
            Err(fault) => return self.turn_away(fault),
        };
        self.matching.advance_send(id, outgoing.offset, bytes);
        let outcome = self.conclude(handle, id, caller).map_ok(drop);
        if let Poll::Ready(Err(_)) = outcome {
            // What waits is of interest only to a receive.
            lines::note_waiting_tag(None);
        }
        outcome
    }

    /// `buffer` is where the payload's first bytes go. It may grow from one poll to the next.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn receive(
        &mut self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let is_first = *handle == Handle::Unstarted;
        let id = match self.resume(handle, |machine| machine.matching.post(wanted, Intent::Receive))
        {
            Ok(id) => id,
            Err(fault) => return self.turn_away(fault),
        };
        if HOSTED && !caller.after_poll.is_last() && self.matching.entry(id).phase == Phase::Posted
        {
            return self.leave(handle, id, caller);
        }
        for _ in 0..PIECES {
            if let Some(channel) = self.matching.advance_receive(id, buffer)
                && let Some(reading) = self.matching.resume_reading(channel, id)
            {
                self.read(reading);
            }
            if !self
                .expect(id, caller, |machine, channel| machine.take_available(channel, id, buffer))
            {
                break;
            }
        }
        let entry = self.matching.entry(id);
        if HOSTED && is_first && entry.has_match() && (buffer.len() as u64) < entry.envelope.len {
            // As it would be by a message that came later, so its caller need not ask each new receive whether it lacks room.
            self.matching.table.wake_later(id);
        }
        self.conclude(handle, id, caller)
    }

    pub(crate) fn probe(
        &mut self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        let is_first = *handle == Handle::Unstarted;
        let id = match self.resume(handle, |machine| machine.matching.post(wanted, intent)) {
            Ok(id) => id,
            Err(fault) => return self.turn_away(fault),
        };
        if intent == Intent::TryProbe {
            self.matching.advance_try_probe(id, is_first);
        } else if !self.matching.entry(id).has_match() {
            self.expect(id, caller, |_, _| false);
        }
        let is_whole =
            wanted.envelope.signature != ElementType::VALUE.0 || self.matching.gather(id);
        let entry = self.matching.entry(id);
        if entry.has_match() && is_whole {
            *handle = Handle::Started(id);
            return Poll::Ready(Ok(Some(entry.arrival())));
        }
        let has_missed = entry.phase == Phase::Missed;
        self.conclude(handle, id, caller).map_ok(|arrival| (!has_missed).then_some(arrival))
    }

    #[inline(always)]
    fn take_available(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        let has_taken = self.matching.read_into(channel, id, buffer);
        if has_taken && let Some(reading) = self.matching.resume_reading(channel, id) {
            self.read(reading);
        }
        has_taken
    }

    /// If nothing but waiting follows a receive that is pending, reads what comes within a moment. Returns whether
    /// it can go on.
    #[inline(always)]
    fn expect(
        &mut self,
        id: u32,
        caller: &Caller<'_>,
        available: impl FnMut(&mut Self, u32) -> bool,
    ) -> bool {
        let entry = self.matching.entry(id);
        if !HOSTED || entry.has_ended() || entry.is_yielding() || !caller.after_poll.is_last() {
            return false;
        }
        let peer = entry.peer;
        if !self.matching.entry(id).is_woken() && !self.has_news() {
            let expected =
                self.matching.peers.table.get(peer as usize).and_then(|it| it.open_channel());
            self.spin(expected, available);
        }
        self.matching.entry(id).is_woken()
    }

    /// The entry of an operation that is being polled, which `start` gives at the first poll.
    #[inline]
    pub(super) fn resume(
        &mut self,
        handle: &mut Handle,
        start: impl FnOnce(&mut Self) -> Result<u32, Fault>,
    ) -> Result<u32, Option<Fault>> {
        let id = match core::mem::replace(handle, Handle::Finished) {
            Handle::Started(id) => id,
            Handle::Finished => return Err(None),
            Handle::Unstarted => {
                let id = start(self)?;
                self.spread_changes();
                if self.state.services.audit.has_poisoned() {
                    self.check_collective(id);
                }
                id
            }
        };
        self.matching.table.attend(id);
        Ok(id)
    }

    /// Ends the poll of an operation that cannot start for this `fault`, or has given its result already.
    #[cold]
    #[inline(never)]
    pub(super) fn turn_away<T>(&mut self, fault: Option<Fault>) -> Poll<Result<T>> {
        Poll::Ready(Err(self.refusal(fault)))
    }

    pub(super) fn refusal(&mut self, fault: Option<Fault>) -> Error {
        fault.map_or(FINISHED, |fault| self.explain(None, fault))
    }

    #[cold]
    fn check_collective(&mut self, id: u32) {
        let OperationEntry { envelope, phase, .. } = *self.matching.entry(id);
        let is_open = self.matching.entry(id).is_unmatched() || phase == Phase::Failed;
        if is_open
            && envelope.context.is_collective()
            && self.audit().is_poisoned(envelope.context, envelope.tag)
        {
            self.matching.fail(id, Fault::Poisoned);
        }
    }

    /// Ends a poll, and frees the entry of an operation that has its result.
    #[inline]
    pub(super) fn conclude(
        &mut self,
        handle: &mut Handle,
        id: u32,
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let entry = self.matching.entry(id);
        let result = match entry.phase {
            Phase::Failed => {
                let fault = entry.fault;
                Err(self.explain(Some(id), fault))
            }
            _ if entry.has_ended() => Ok(entry.arrival()),
            _ => return self.leave(handle, id, caller),
        };
        self.matching.release(id);
        Poll::Ready(result)
    }

    #[inline]
    pub(crate) fn leave<T>(
        &mut self,
        handle: &mut Handle,
        id: u32,
        caller: &Caller<'_>,
    ) -> Poll<T> {
        self.wants_waker = !self.matching.table.leave(id, caller.place, caller.waker);
        *handle = Handle::Started(id);
        Poll::Pending
    }

    #[cold]
    fn explain(&mut self, id: Option<u32>, fault: Fault) -> Error {
        let entry = id.map(|id| self.matching.entry(id));
        let tag = Tag(entry.as_ref().map_or(0, |it| it.envelope.tag));
        let (rank, context) =
            entry.map_or((Rank(ANY), None), |it| (Rank(it.peer), Some(it.envelope.context)));
        let mut error = match fault {
            Fault::Lost(cause) => Error::Lost { rank, cause },
            Fault::Finished => Error::Finished { rank },
            Fault::Shrinking => Error::Shrinking { rank },
            Fault::NoRoom => Error::Exhausted(Limit::Connections),
            Fault::NoEntry => Error::Exhausted(Limit::Operations),
            Fault::Dropped => Error::Dropped { from: rank, tag },
            Fault::NoSender => Error::NoSender,
            Fault::Cancelled | Fault::Poisoned => Error::Cancelled { rank },
            Fault::Over => Error::Usage("this rank's part in the job has ended"),
        };
        if let Some(why) = context
            .filter(|it| fault == Fault::Poisoned && it.is_collective())
            .and_then(|it| self.audit().poison_cause(it))
        {
            error = why.error();
        }
        if cfg!(feature = "std") && fault == Fault::Finished {
            let waiting = context.zip(self.matching.peers.peer(rank.0).channel).and_then(
                |(context, channel)| {
                    self.matching.oldest_message(channel, (context, None), &|_| true)
                },
            );
            lines::note_waiting_tag(waiting.map(|(_, record)| (error, Tag(record.envelope().tag))));
        }
        self.note_error(&error);
        error
    }

    /// The operation has been dropped.
    pub(crate) fn cancel(&mut self, id: u32) {
        let is_to_self = self.matching.entry(id).peer == self.matching.peers.rank();
        self.matching.cancel(id);
        self.flush();
        if is_to_self {
            // The next receive must not be matched with what is already cancelled.
            self.read(self.matching.begin_reading(LOOPBACK));
        }
    }
}
