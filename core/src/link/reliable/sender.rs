//! One direction's sending end: cutting the stream into fragments, and sending each until it arrives.
//!
//! Packets and fragments are numbered apart, so a receipt says which transmission it answers. That
//! gives true round trips, and a fragment is lost once later packets have arrived without it.

use super::FIRST;
use super::fragments::{Fate, Window};
use super::pace::Pace;
use crate::Instant;
use crate::wire::datagram::{Receipt, widen};

/// A packet is lost when this many later ones have overtaken it.
const OVERTAKEN: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    /// The oldest fragment that has not arrived, the first never sent, and the first not yet cut.
    oldest: u64,
    unsent: u64,
    end: u64,
    /// The peer has no room from this one on.
    limit: u64,
    /// The longest fragment that both ends take.
    fragment: u16,
    flying: u16,
    /// The last packet that was sent, and the last one when the window was halved.
    packet: u64,
    halved_at: u64,
    pub(super) pace: Pace,
    /// When to send again, if anything is unanswered.
    pub(super) alarm: Instant,
    /// A timeout lets one fragment go, whatever the window.
    is_urgent: bool,
}

pub(super) fn after(now: Instant, micros: u32) -> Instant {
    Instant::from_nanos(now.as_nanos().saturating_add(u64::from(micros) * 1000))
}

pub(super) fn micros_between(earlier: Instant, now: Instant) -> u32 {
    u32::try_from(now.as_nanos().saturating_sub(earlier.as_nanos()))
        .map_or(u32::MAX / 1000, |nanos| nanos / 1000)
}

impl Sender {
    pub(super) const fn new(fragment: u16, room: u8) -> Self {
        Self {
            oldest: FIRST,
            unsent: FIRST,
            end: FIRST,
            limit: FIRST + room as u64,
            fragment,
            flying: 0,
            packet: FIRST,
            halved_at: FIRST,
            pace: Pace::NEW,
            alarm: Instant::NEVER,
            is_urgent: false,
        }
    }

    /// All that was written has arrived.
    pub(super) fn is_drained(&self) -> bool {
        self.oldest == self.end
    }

    pub(super) fn has_room(&self, window: &Window<'_>) -> bool {
        self.end - self.oldest < window.len()
    }

    /// Returns how many of the bytes it took.
    pub(super) fn write(&mut self, window: &mut Window<'_>, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() {
            let is_open = self.unsent < self.end && window.entry(self.end - 1).len < self.fragment;
            if !is_open && !self.cut(window) {
                break;
            }
            let (entry, space) = window.fragment(self.end - 1);
            let space = &mut space[entry.len.into()..self.fragment.into()];
            let (taken, left) = rest.split_at(rest.len().min(space.len()));
            space[..taken.len()].copy_from_slice(taken);
            (entry.len, rest) = (entry.len + taken.len() as u16, left);
        }
        bytes.len() - rest.len()
    }

    /// Adds an empty fragment, if there is room. One that stays empty ends the stream.
    pub(super) fn cut(&mut self, window: &mut Window<'_>) -> bool {
        let has_room = self.has_room(window);
        if has_room {
            let entry = window.entry(self.end);
            (entry.fate, entry.len, self.end) = (Fate::Due, 0, self.end + 1);
        }
        has_room
    }

    pub(super) fn next_packet(&mut self) -> u64 {
        self.packet += 1;
        self.packet
    }

    /// The fragment that is to go now, and its packet's number.
    pub(super) fn dispatch(&mut self, window: &mut Window<'_>, now: Instant) -> Option<(u64, u64)> {
        let may_send = core::mem::take(&mut self.is_urgent) || self.flying < self.pace.window();
        let mut allowed = self.oldest..self.end.min(self.limit);
        let due =
            may_send.then(|| allowed.find(|&at| window.entry(at).fate == Fate::Due)).flatten();
        if !self.is_drained() && (due.is_some() || self.alarm == Instant::NEVER) {
            self.alarm = after(now, self.pace.timeout());
        }
        let (sequence, entry) = (due?, window.entry(due?));
        (entry.fate, entry.packet, entry.sent) = (Fate::Flying, self.next_packet(), now);
        (self.flying, self.unsent) = (self.flying + 1, self.unsent.max(sequence + 1));
        Some((sequence, entry.packet))
    }

    /// Returns whether to probe: nothing is on its way, so the peer's word of room may have been lost.
    pub(super) fn time_out(&mut self, window: &mut Window<'_>) -> bool {
        self.pace.time_out();
        self.alarm = Instant::NEVER;
        let oldest = (self.oldest..self.unsent).find(|&at| window.entry(at).fate == Fate::Flying);
        if let Some(sequence) = oldest {
            (window.entry(sequence).fate, self.flying, self.is_urgent) =
                (Fate::Due, self.flying - 1, true);
        }
        oldest.is_none()
    }

    pub(super) fn on_receipt(&mut self, window: &mut Window<'_>, receipt: Receipt, now: Instant) {
        let (packet, next) = (widen(receipt.packet, self.packet), widen(receipt.next, self.oldest));
        if packet > self.packet || next > self.unsent {
            return;
        }
        let before = (self.limit, self.flying, self.oldest);
        self.limit = self.limit.max(next + u64::from(receipt.room));
        for sequence in self.oldest..self.unsent {
            let is_there =
                sequence < next || receipt.later.unbounded_shr((sequence - next) as u32) & 1 == 1;
            let (most, entry) = (window.len() as u16, window.entry(sequence));
            let (was_flying, age) = (entry.fate == Fate::Flying, micros_between(entry.sent, now));
            if is_there {
                if was_flying && entry.packet == packet {
                    self.pace.measure(age);
                }
                if was_flying && entry.packet > self.halved_at {
                    self.pace.grow(most);
                }
                entry.fate = Fate::Arrived;
            } else if was_flying
                && entry.packet < packet
                && (entry.packet + OVERTAKEN <= packet || age > self.pace.tolerance())
            {
                // The losses of one round trip are one sign of congestion.
                if entry.packet > self.halved_at {
                    self.pace.shrink();
                    self.halved_at = self.packet;
                }
                entry.fate = Fate::Due;
            }
            self.flying -= u16::from(was_flying && entry.fate != Fate::Flying);
        }
        self.oldest = self.oldest.max(next);
        if before != (self.limit, self.flying, self.oldest) {
            self.pace.recover();
            self.alarm = Instant::NEVER;
        }
    }
}
