//! One direction's receiving end: putting fragments back in order, and saying which have come.

use super::fragments::{FragmentState, Window};
use crate::Instant;
use crate::wire::datagram::Receipt;

/// A packet that is so many behind the highest is too old to tell from a replay.
const MEMORY: i32 = 32;

/// Fragments are counted from the window's first, which is being read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receiver {
    /// How far that one has been read.
    offset: u16,
    /// The first that is missing.
    pub(super) next: u8,
    /// How many have come in order, and how many have been read, since the peer was last told.
    gained: u8,
    passed: u8,
    /// The highest packet number, and in bit i whether the one i before it is still to come.
    packet: u64,
    awaited: u32,
    /// When the peer must have a receipt.
    pub(super) alarm: Instant,
}

impl Receiver {
    pub(super) const ZERO: Self = Self {
        offset: 0,
        next: 0,
        gained: 0,
        passed: 0,
        packet: 0,
        awaited: 0,
        alarm: Instant::ZERO,
    };

    /// For one that is all zeros.
    pub(super) fn begin(&mut self) {
        (self.packet, self.alarm) = (super::FIRST_PACKET, Instant::NEVER);
    }

    /// The whole number of a packet that has these low 24 bits, and by how much it is ahead of the highest; unless
    /// it has come before or is too old to tell.
    pub(super) fn fresh(&self, low: u32) -> Option<(u64, i32)> {
        let ahead = (low.wrapping_sub(self.packet as u32) << 8) as i32 >> 8;
        let is_new = ahead > 0 || ahead > -MEMORY && self.awaited >> -ahead & 1 == 1;
        is_new.then(|| (self.packet.wrapping_add_signed(ahead.into()), ahead))
    }

    /// The MAC of a fresh packet holds, which is so far `ahead`.
    pub(super) fn count(&mut self, ahead: i32) {
        let gain = ahead.max(0) as u32;
        self.packet += u64::from(gain);
        self.awaited = !((!self.awaited).unbounded_shl(gain) | 1 << (gain as i32 - ahead));
    }

    /// Returns whether the receipt may wait for a fragment to travel with, as that for one which came in order may.
    pub(super) fn on_fragment(
        &mut self,
        window: &mut Window<'_>,
        number: u8,
        bytes: &[u8],
    ) -> bool {
        let (at, expected) = (number.wrapping_sub(window.number(0)), self.next);
        if at < window.len()
            && let (entry, space) = window.fragment(at)
            && let Some(space) =
                space.get_mut(..bytes.len()).filter(|_| entry.status == FragmentState::Vacant)
        {
            space.copy_from_slice(bytes);
            (entry.status, entry.len) = (FragmentState::Arrived, bytes.len() as u16);
        }
        self.next = window.find(FragmentState::Vacant, window.len()).unwrap_or(window.len());
        self.gained = self.gained.saturating_add(self.next - expected);
        at == expected && self.gained == 1 && !bytes.is_empty() && window.len() > 1
    }

    pub(super) fn is_at_end(&self, window: &mut Window<'_>) -> bool {
        self.next > 0 && window.entry(0).len == 0
    }

    /// Returns how many bytes it gave.
    pub(super) fn read(&mut self, window: &mut Window<'_>, buffer: &mut [u8]) -> usize {
        let mut len = 0;
        while len < buffer.len() && self.next > 0 && !self.is_at_end(window) {
            let (entry, bytes) = window.fragment(0);
            let more = (buffer.len() - len).min((entry.len - self.offset).into());
            buffer[len..][..more].copy_from_slice(&bytes[self.offset.into()..][..more]);
            (len, self.offset) = (len + more, self.offset + more as u16);
            if self.offset == entry.len {
                self.pass(window);
            }
        }
        len
    }

    /// Frees the first fragment.
    pub(super) fn pass(&mut self, window: &mut Window<'_>) {
        window.entry(0).status = FragmentState::Vacant;
        window.advance(1);
        (self.next, self.offset, self.passed) = (self.next - 1, 0, self.passed.saturating_add(1));
        if self.passed >= window.len().div_ceil(2) {
            self.alarm = Instant::ZERO;
        }
    }

    /// For a segment that is about to leave.
    pub(super) fn receipt(&mut self, window: &mut Window<'_>) -> Receipt {
        let (room, mut later) = (window.len() - self.next, [0; 8]);
        for bit in 0..room {
            let is_here = window.entry(self.next + bit).status == FragmentState::Arrived;
            later[usize::from(bit / 8 % 8)] |= u8::from(is_here) << (bit % 8);
        }
        (self.gained, self.passed, self.alarm) = (0, 0, Instant::NEVER);
        Receipt { packet: self.packet as u8, next: window.number(self.next), room, later }
    }
}
