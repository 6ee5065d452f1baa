//! Finding the match of a receive, and of a message.
//!
//! A new receive takes the oldest unexpected message that it selects, or else is posted. A new message goes to the
//! oldest posted receive that selects it, or else to the unexpected queue.

use super::unexpected::NOBODY;
use super::{ANY, Fault, Matching, Next, OperationEntry, Phase, Record};
use crate::connection::Step;
use crate::vocabulary::element::MIXED;
use crate::vocabulary::linking::{QUEUES, WILDCARDS};
use crate::vocabulary::{Cause, Envelope, Intent, Wanted};
use crate::wire::frame::Transfer;

impl Matching<'_> {
    /// Starts a receive or probe, and returns its entry. No payload moves until it is polled.
    #[inline]
    pub(crate) fn post(&mut self, wanted: &Wanted, intent: Intent) -> Result<u32, Fault> {
        let from = wanted.from.map(|from| from.0);
        self.admit(from, &wanted.envelope)?;
        let id = self.enter(wanted, intent)?;
        let has_match = match from {
            _ if self.state.commits.has_loss() && self.meets_loss(id) => true,
            Some(from) => {
                self.peers.peer(from).channel.is_some_and(|it| self.take_unexpected(it, id))
            }
            None => QUEUES.is_linked() && WILDCARDS.is_linked() && self.take_any_unexpected(id),
        };
        if !has_match {
            self.state.posted.push(self.table.entries, id);
            match self.obstacle_to_receive(id) {
                Some(fault) => self.fail(id, fault),
                None => self.consider_asking(id),
            }
        }
        Ok(id)
    }

    /// The same on a [quiet channel](Self::quiet_channel), where there is nothing to search and no obstacle.
    #[inline(always)]
    pub(crate) fn post_quietly(&mut self, wanted: &Wanted) -> Option<u32> {
        let id = self.enter(wanted, Intent::Receive).ok()?;
        self.state.posted.push(self.table.entries, id);
        Some(id)
    }

    #[inline(always)]
    fn enter(&mut self, wanted: &Wanted, intent: Intent) -> Result<u32, Fault> {
        let id = self.table.occupy(Phase::Posted)?;
        self.state.receives += 1;
        let (entry, peer) = (self.entry(id), wanted.from.map_or(ANY, |from| from.0));
        (entry.is_receive, entry.intent, entry.peer) = (true, intent, peer);
        (entry.envelope, entry.any_tag, entry.origin) =
            (wanted.envelope, wanted.any_tag, wanted.origin);
        Ok(id)
    }

    fn take_any_unexpected(&mut self, id: u32) -> bool {
        let (first, all) = (self.state.next_lane, self.peers.channel_ids().end);
        let round = |step: u32| (first + step).checked_sub(all).unwrap_or(first + step);
        (0..all).any(|step| self.take_unexpected(round(step), id))
    }

    /// Returns whether a new operation has selected one of this channel's messages.
    #[inline]
    fn take_unexpected(&mut self, channel: u32, id: u32) -> bool {
        QUEUES.is_linked() && !self.lane(channel).unexpected.is_empty() && self.search(channel, id)
    }

    fn search(&mut self, channel: u32, id: u32) -> bool {
        let (source, is_dead) =
            (self.peers.channel(channel).peer, self.peers.channel(channel).step == Step::Dead);
        let OperationEntry { peer, envelope: own, .. } = *self.entry(id);
        // A lost peer's request to send fails the receive, which is a wildcard's one report.
        let passes_requests = peer == ANY && is_dead && !self.backlog(source).is_unreported;
        let suits = |record: &Record| {
            !(passes_requests && record.request().is_some())
                && (record.envelope().is_of_call(own.signature) || !own.context.is_collective())
        };
        let selector = (own.context, self.entry(id).tag_filter());
        let Some((at, record)) = self.oldest_message(channel, selector, &suits) else {
            return false;
        };
        if self.select(id, channel, &record.envelope()) {
            if peer == ANY && record.request().is_some() {
                self.mark_reported(source);
            }
            self.claim(channel, at, record.request(), id);
        }
        true
    }

    /// No wildcard is to report the loss of `peer` any more.
    pub(crate) fn mark_reported(&mut self, peer: u32) {
        let was_unreported = core::mem::take(&mut self.backlog(peer).is_unreported);
        self.state.unreported_losses -= u32::from(was_unreported);
    }

    /// A wildcard reports each lost peer once.
    #[inline]
    fn obstacle_to_receive(&mut self, id: u32) -> Option<Fault> {
        if WILDCARDS.is_linked() && self.entry(id).peer == ANY {
            self.state.unreported_losses.checked_sub(1)?;
            let lost = self.backlogs.iter().position(|peer| peer.is_unreported)? as u32;
            self.mark_reported(lost);
            self.entry(id).peer = lost;
        }
        let fault = self.obstacle(id)?;
        (!self.entry(id).is_try_probe() || matches!(fault, Fault::Lost(_))).then_some(fault)
    }

    /// Gives an operation that is in no list the message that it has selected. Returns whether it
    /// takes it; if not, it is complete.
    #[inline]
    fn select(&mut self, id: u32, channel: u32, envelope: &Envelope) -> bool {
        let source = self.peers.channel(channel).peer;
        let entry = self.entry(id);
        let takes = entry.intent.takes() && entry.envelope.has_room_for(envelope);
        let was_wildcard = core::mem::replace(&mut entry.peer, source) == ANY;
        entry.envelope = *envelope;
        if !takes {
            self.table.conclude(id, Phase::Seen);
        } else if was_wildcard {
            self.state.next_lane = channel + 1;
        }
        takes
    }

    /// The oldest posted receive that takes a new message. Probes ahead of it see the message.
    /// Operations whose serial numbers `may_match` refuses keep it from all later ones too.
    #[inline]
    pub(super) fn find_receive(
        &mut self,
        channel: u32,
        envelope: &Envelope,
        may_match: &dyn Fn(u64) -> bool,
    ) -> Option<u32> {
        let source = self.peers.channel(channel).peer;
        loop {
            let id = self
                .oldest_posted(source, envelope)
                .filter(|&id| may_match(self.entry(id).serial))?;
            self.state.posted.remove(self.table.entries, id);
            if self.select(id, channel, envelope) {
                return Some(id);
            }
        }
    }

    /// A probe sees a message.
    #[inline(never)]
    pub(super) fn show(&mut self, probe: u32, channel: u32, envelope: &Envelope) {
        self.state.posted.remove(self.table.entries, probe);
        self.select(probe, channel, envelope);
    }

    /// The same, given the oldest operation that selects the message.
    #[inline]
    pub(super) fn offer(&mut self, id: u32, channel: u32, envelope: &Envelope) -> Option<u32> {
        self.state.posted.remove(self.table.entries, id);
        if self.select(id, channel, envelope) { Some(id) } else { self.offer_on(channel, envelope) }
    }

    #[inline(never)]
    fn offer_on(&mut self, channel: u32, envelope: &Envelope) -> Option<u32> {
        self.find_receive(channel, envelope, &|_| true)
    }

    /// Fails unless the peer may send such a message, with so much `payload`, and takes its credit.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn charge(
        &mut self,
        channel: u32,
        envelope: &Envelope,
        payload: u32,
    ) -> Result<(), Cause> {
        self.peers.state.has_activity = true;
        check_elements(envelope)?;
        self.peers.channel(channel).credit.charge(payload)
    }

    /// A message that was paid for takes no room any more.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn refund(&mut self, channel: u32, payload: u32) {
        let credit = &mut self.peers.channel(channel).credit;
        credit.refund(payload);
        if credit.is_due() {
            self.peers.mark_dirty(channel);
        }
    }

    /// A request to send that has been paid for. Returns whether it is unexpected.
    pub(super) fn on_request(
        &mut self,
        channel: u32,
        envelope: &Envelope,
        send: Transfer,
    ) -> Result<bool, Cause> {
        self.charge(channel, envelope, 0)?;
        let receive = self.find_receive(channel, envelope, &|_| true);
        match receive {
            Some(id) => {
                self.refund(channel, 0);
                self.begin_to_pull(id, send);
            }
            None => _ = self.enqueue(channel, &Record::new(envelope, Some(send), NOBODY)),
        }
        Ok(receive.is_none())
    }

    /// Returns its place.
    pub(super) fn enqueue(&mut self, channel: u32, record: &Record) -> u32 {
        let entries = core::mem::take(&mut self.table.entries);
        let at = self.unexpected(channel).push(record, entries);
        self.table.entries = entries;
        at
    }

    /// The sender is cleared only when the receive is polled, so that no data comes for one that is not.
    pub(super) fn begin_to_pull(&mut self, id: u32, send: Transfer) {
        self.entry(id).remote = send;
        self.table.conclude(id, Phase::Pulling);
    }

    fn claim(&mut self, channel: u32, at: u32, request: Option<Transfer>, id: u32) {
        let Some(send) = request else {
            self.unexpected(channel).set_owner(at, id);
            (self.entry(id).phase, self.entry(id).remote.entry) = (Phase::Stored, at);
            return;
        };
        self.begin_to_pull(id, send);
        let peer = self.entry(id).peer;
        if let Some(cause) = self.peers.peer(peer).loss() {
            self.fail(id, Fault::Lost(cause));
        }
        self.remove_record(channel, at);
    }

    /// A receive has been cancelled before it copied out the whole of a stored message.
    pub(super) fn put_back(&mut self, channel: u32, at: u32) {
        let envelope = self.unexpected(channel).get(at).envelope();
        self.unexpected(channel).set_owner(at, NOBODY);
        if let Some(id) = self.find_receive(channel, &envelope, &|_| true) {
            self.claim(channel, at, None, id);
            self.table.wake(id);
        }
    }

    /// The first message at or after `from` in a channel's unexpected queue, and its place.
    #[inline(always)]
    pub(crate) fn unexpected_from(&mut self, channel: u32, from: u32) -> Option<(u32, Record)> {
        if QUEUES.is_linked() { self.unexpected(channel).first_from(from) } else { None }
    }

    /// Whether the payload of the message at this place is still arriving.
    pub(crate) fn is_arriving(&mut self, channel: u32, place: u32) -> bool {
        matches!(self.lane(channel).next, Next::Record { at, .. } if at == place)
    }

    pub(crate) fn remove_record(&mut self, channel: u32, at: u32) {
        let payload = self.unexpected(channel).remove(at);
        self.refund(channel, payload);
        self.free_if_drained(channel);
    }

    /// A probe that does not wait gives up only on a later poll, after the link has been read.
    pub(crate) fn advance_try_probe(&mut self, id: u32, is_first: bool) {
        if self.entry(id).phase != Phase::Posted {
        } else if is_first {
            self.table.wake_later(id);
        } else if self.is_cleared_everywhere(id) {
            self.state.posted.remove(self.table.entries, id);
            (self.entry(id).phase, self.state.timer.has_missed) = (Phase::Missed, true);
        }
    }

    /// Frees the entry of an operation that has ended.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn release(&mut self, id: u32) {
        self.state.receives -= u32::from(core::mem::take(&mut self.entry(id).is_receive));
        self.table.release(id);
    }
}

/// A message of the program's is made of whole elements.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) fn check_elements(envelope: &Envelope) -> Result<(), Cause> {
    let width = envelope.signature >> 8;
    let is_whole = !envelope.context.is_the_programs()
        || match u32::try_from(envelope.len) {
            Ok(len) if crate::vocabulary::HOSTED && width.is_power_of_two() => {
                len & (width - 1) == 0
            }
            Ok(len) => len.checked_rem(width) == Some(0),
            Err(_) => {
                !crate::vocabulary::HOSTED || envelope.len.checked_rem(width.into()) == Some(0)
            }
        };
    if is_whole || envelope.signature as u8 == MIXED { Ok(()) } else { Err(Cause::Garbled) }
}
