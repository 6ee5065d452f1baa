//! One direction's receiving end: putting fragments back in order, and saying which have come.

use super::FIRST;
use super::fragments::{Fate, Window};
use super::pace::ACK_DELAY;
use super::sender::after;
use crate::Instant;
use crate::wire::datagram::{Receipt, widen};

#[derive(Clone, Copy, Debug)]
pub(super) struct Receiver {
    /// The fragment that is being read, and how far.
    reading: u64,
    offset: u16,
    /// The first that is missing.
    next: u64,
    /// `reading` and `next`, when the peer was last told.
    told: (u64, u64),
    /// The highest packet number, and in bit i whether the one i before it has come.
    packet: u64,
    recent: u64,
    /// When the peer must have a receipt.
    pub(super) alarm: Instant,
}

impl Receiver {
    pub(super) const NEW: Self = Self {
        reading: FIRST,
        offset: 0,
        next: FIRST,
        told: (FIRST, FIRST),
        packet: FIRST,
        recent: u64::MAX,
        alarm: Instant::NEVER,
    };

    /// The whole number of a packet, unless it has come before or is too old to tell.
    pub(super) fn fresh(&self, low: u32) -> Option<u64> {
        let packet = widen(low, self.packet);
        let is_new = |age: u64| age < 64 && self.recent >> age & 1 == 0;
        self.packet.checked_sub(packet).is_none_or(is_new).then_some(packet)
    }

    /// A fresh packet's MAC holds.
    pub(super) fn count(&mut self, packet: u64) {
        let ahead = packet.saturating_sub(self.packet);
        (self.packet, self.recent) = (self.packet + ahead, self.recent.unbounded_shl(ahead as u32));
        self.recent |= 1 << (self.packet - packet);
    }

    pub(super) fn on_fragment(
        &mut self,
        window: &mut Window<'_>,
        low: u32,
        bytes: &[u8],
        now: Instant,
    ) {
        let (sequence, expected) = (widen(low, self.next), self.next);
        let end = self.reading + window.len();
        if (self.next..end).contains(&sequence)
            && let (entry, space) = window.fragment(sequence)
            && let Some(space) = space.get_mut(..bytes.len()).filter(|_| entry.fate == Fate::Vacant)
        {
            space.copy_from_slice(bytes);
            (entry.fate, entry.len) = (Fate::Arrived, bytes.len() as u16);
        }
        while self.next < end && window.entry(self.next).fate == Fate::Arrived {
            self.next += 1;
        }
        // One fragment that came in order may wait for the answer to it.
        let may_wait = sequence == expected
            && self.next == self.told.1 + 1
            && !bytes.is_empty()
            && window.len() > 1;
        self.alarm = self.alarm.min(after(now, if may_wait { ACK_DELAY } else { 0 }));
    }

    /// Whether a read would give bytes, or find the end.
    pub(super) fn has_news(&self) -> bool {
        self.reading < self.next
    }

    pub(super) fn is_at_end(&self, window: &mut Window<'_>) -> bool {
        self.has_news() && window.entry(self.reading).len == 0
    }

    /// Returns how many bytes it gave.
    pub(super) fn read(&mut self, window: &mut Window<'_>, buffer: &mut [u8]) -> usize {
        let mut len = 0;
        while len < buffer.len() && self.has_news() && !self.is_at_end(window) {
            let (entry, bytes) = window.fragment(self.reading);
            let bytes = &bytes[self.offset.into()..entry.len.into()];
            let more = bytes.len().min(buffer.len() - len);
            buffer[len..][..more].copy_from_slice(&bytes[..more]);
            (len, self.offset) = (len + more, self.offset + more as u16);
            if self.offset == entry.len {
                self.pass(window);
            }
        }
        len
    }

    /// Nobody will read it, and the peer must not wait for room.
    pub(super) fn discard(&mut self, window: &mut Window<'_>) {
        while self.has_news() {
            self.pass(window);
        }
    }

    fn pass(&mut self, window: &mut Window<'_>) {
        window.entry(self.reading).fate = Fate::Vacant;
        (self.reading, self.offset) = (self.reading + 1, 0);
        if 2 * (self.reading - self.told.0) >= window.len() {
            self.alarm = Instant::ZERO;
        }
    }

    /// For a segment that is about to leave.
    pub(super) fn receipt(&mut self, window: &mut Window<'_>) -> Receipt {
        let (next, end) = (self.next, self.reading + window.len());
        let here = (next..end).filter(|&at| window.entry(at).fate == Fate::Arrived);
        let later = here.fold(0, |bits, at| bits | 1 << (at - next));
        (self.told, self.alarm) = ((self.reading, next), Instant::NEVER);
        Receipt { packet: self.packet as u32, next: next as u32, later, room: (end - next) as u8 }
    }
}
