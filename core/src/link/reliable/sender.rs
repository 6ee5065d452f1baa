//! One direction's sending end: cutting the stream into fragments, and sending each until it arrives.
//!
//! Packets and fragments are numbered apart, so a receipt says which transmission it answers. That
//! gives true round trips, and a fragment is lost once later packets have arrived without it.

use super::congestion::{Congestion, after, stamp};
use super::fragments::{FragmentState, Window};
use crate::Instant;
use crate::wire::datagram::Receipt;

/// A packet is lost when this many later ones have overtaken it.
const OVERTAKEN: u32 = 3;

/// Fragments are counted from the window's first, which is the oldest that has not arrived.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    /// The first that has never been sent, the first not yet cut, and the first that the peer has no room for.
    unsent: u8,
    pub(super) end: u8,
    pub(super) limit: u8,
    in_flight: u8,
    /// A timeout lets one fragment go, whatever the window.
    is_urgent: bool,
    /// The last packet that was sent, and the last one when the window was halved.
    pub(super) packet: u64,
    halved_at: u32,
    pub(super) congestion: Congestion,
    /// When to send again, if anything is unanswered.
    pub(super) alarm: Instant,
}

impl Sender {
    pub(super) const ZERO: Self = Self {
        unsent: 0,
        end: 0,
        limit: 0,
        in_flight: 0,
        is_urgent: false,
        packet: 0,
        halved_at: 0,
        congestion: Congestion::ZERO,
        alarm: Instant::ZERO,
    };

    /// For one that is all zeros.
    pub(super) fn begin(&mut self) {
        (self.packet, self.halved_at) = (super::FIRST_PACKET, super::FIRST_PACKET as u32);
        self.congestion = Congestion::NEW;
    }

    pub(super) fn has_room(&self, window: &Window<'_>) -> bool {
        self.end < window.len()
    }

    /// Returns how many of the bytes it took.
    pub(super) fn write(&mut self, window: &mut Window<'_>, bytes: &[u8]) -> usize {
        let (mut taken, longest) = (0, self.congestion.fragment);
        while taken < bytes.len()
            && (self.unsent < self.end && window.entry(self.end - 1).len < longest
                || self.cut(window))
        {
            let (entry, space) = window.fragment(self.end - 1);
            let len = (bytes.len() - taken).min((longest - entry.len).into());
            space[entry.len.into()..][..len].copy_from_slice(&bytes[taken..][..len]);
            (entry.len, taken) = (entry.len + len as u16, taken + len);
        }
        taken
    }

    /// Adds an empty fragment, if there is room. One that stays empty ends the stream.
    pub(super) fn cut(&mut self, window: &mut Window<'_>) -> bool {
        let has_room = self.has_room(window);
        if has_room {
            let entry = window.entry(self.end);
            (entry.status, entry.len, self.end) = (FragmentState::Due, 0, self.end + 1);
        }
        has_room
    }

    /// The fragment that is to go now, in the next packet.
    pub(super) fn dispatch(&mut self, window: &mut Window<'_>, now: Instant) -> Option<u8> {
        let may_send =
            core::mem::take(&mut self.is_urgent) || self.in_flight < self.congestion.window;
        let due =
            window.find(FragmentState::Due, if may_send { self.end.min(self.limit) } else { 0 });
        if self.end > 0 && (due.is_some() || self.alarm == Instant::NEVER) {
            self.alarm = after(now, self.congestion.timeout());
        }
        let entry = window.entry(due?);
        (entry.status, entry.sent) = (FragmentState::InFlight, stamp(now));
        entry.packet = (self.packet as u32).wrapping_add(1);
        (self.in_flight, self.unsent) = (self.in_flight + 1, self.unsent.max(due? + 1));
        due
    }

    /// Returns whether to probe: nothing is on its way, so the peer's word of room may have been lost.
    pub(super) fn time_out(&mut self, window: &mut Window<'_>) -> bool {
        self.congestion.time_out();
        self.alarm = Instant::NEVER;
        let oldest = window.find(FragmentState::InFlight, self.unsent);
        if let Some(at) = oldest {
            (window.entry(at).status, self.in_flight, self.is_urgent) =
                (FragmentState::Due, self.in_flight - 1, true);
        }
        oldest.is_none()
    }

    /// The receipt must be newer than any before, since its numbers are too short to tell.
    pub(super) fn on_receipt(&mut self, window: &mut Window<'_>, receipt: &Receipt, now: Instant) {
        let passed = receipt.next.wrapping_sub(window.number(0));
        if passed > self.unsent {
            return;
        }
        // Packets are told apart by their age: how many have been sent since.
        let latest = self.packet as u32;
        let heard = u32::from((latest as u8).wrapping_sub(receipt.packet));
        let mut has_news = passed > 0 || receipt.room > self.limit;
        for at in 0..self.unsent {
            let is_there = at
                .checked_sub(passed)
                .is_none_or(|bit| receipt.later[usize::from(bit / 8 % 8)] >> (bit % 8) & 1 == 1);
            let (most, entry) = (window.len(), window.entry(at));
            let (age, time) =
                (latest.wrapping_sub(entry.packet), stamp(now).wrapping_sub(entry.sent));
            let is_lost =
                age > heard && (age >= heard + OVERTAKEN || time > self.congestion.tolerance());
            if entry.status == FragmentState::InFlight && (is_there || is_lost) {
                (self.in_flight, has_news, entry.status) =
                    (self.in_flight - 1, true, FragmentState::Due);
                if age == heard {
                    self.congestion.measure(time);
                } else if age < heard {
                    self.congestion.note_needless_repeat();
                }
                if age >= latest.wrapping_sub(self.halved_at) {
                    // The losses of one round trip are one sign of congestion.
                } else if is_there {
                    self.congestion.grow(most);
                } else {
                    self.congestion.shrink();
                    self.halved_at = latest;
                }
            }
            if is_there {
                entry.status = FragmentState::Arrived;
            }
        }
        window.advance(passed);
        (self.unsent, self.end, self.limit) =
            (self.unsent - passed, self.end - passed, receipt.room);
        if has_news {
            (self.congestion.backoffs, self.alarm) = (0, Instant::NEVER);
        }
    }
}
