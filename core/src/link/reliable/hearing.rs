//! Datagrams that go to everybody at once.
//!
//! A rank that listens borrows a connection's entry, and keeps fragments in both its windows until the
//! broadcast takes them. A connection may claim the entry back, so a broadcast that is dropped need
//! not say so.

use super::connection::{Connection, Phase};
use super::fragments::{Fate, FragmentEntry};
use super::{BATCH, Datagrams, Fragments, Reliable};
use crate::Rank;
use crate::link::{Batch, Clock, Heard, Link, Multicast};
use crate::wire::datagram::Header;

/// A rank is deaf once it has missed this many fragments in a row. One batch of each run counts for a third
/// at most, because a cut in the network takes two.
const DEAF: u8 = 24;

impl<A: Copy> Connection<'_, A> {
    fn place(&mut self, index: u64) -> (&mut FragmentEntry, &mut [u8]) {
        if index.is_multiple_of(2) { &mut self.outgoing } else { &mut self.incoming }
            .fragment(index / 2)
    }

    /// Within a run a replay does no harm, since a fragment's bytes never change.
    pub(super) fn on_cast<'d>(&mut self, index: u64, open: impl FnOnce() -> Option<&'d [u8]>) {
        let Phase::Listening { next, reach } = self.entry.phase else { return };
        if index.checked_sub(next).is_some_and(|ahead| ahead < 2 * self.incoming.len())
            && let Some(bytes) = open()
            && let (entry, space) = self.place(index)
            && let Some(space) = space.get_mut(..bytes.len())
        {
            space.copy_from_slice(bytes);
            (entry.fate, entry.len, entry.packet) = (Fate::Arrived, bytes.len() as u16, index);
            self.entry.phase = Phase::Listening { next, reach: reach.max(index + 1) };
        }
    }

    /// Returns a bit for each fragment that has not come.
    fn hand_over(&mut self, Batch { first, fragment, .. }: Batch, data: &mut [u8]) -> u64 {
        let mut missing = 0;
        for (piece, index) in data.chunks_mut(fragment.max(1)).zip(first..) {
            let (entry, bytes) = self.place(index);
            match (entry.fate, entry.packet, entry.len.into())
                == (Fate::Arrived, index, piece.len())
            {
                true => piece.copy_from_slice(&bytes[..piece.len()]),
                false => missing |= 1 << (index - first),
            }
            if let Phase::Listening { next, .. } = &mut self.entry.phase {
                *next = index + 1;
            }
        }
        missing
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock>
    Reliable<D, A, W, C>
{
    fn listening(&mut self, id: u64) -> Option<usize> {
        self.table.find(|entry| entry.id == id && matches!(entry.phase, Phase::Listening { .. }))
    }

    fn listen(&mut self, id: u64) -> Option<usize> {
        let (index, now) = (self.table.vacancy()?, self.now());
        self.table.get(index).begin(Phase::Listening { next: 0, reach: 0 }, None, id, now);
        Some(index)
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock> Multicast
    for Reliable<D, A, W, C>
{
    fn begin(&mut self) -> Option<u64> {
        (!self.is_blocked).then(|| self.table.draw(&self.post.signet))
    }

    fn at_root(&mut self) -> Heard {
        Heard { fragment: self.post.terms.fragment, room: u8::MAX, ..Heard::default() }
    }

    fn send(&mut self, Batch { id, first, fragment }: Batch, data: &[u8]) {
        // With no such address nobody hears it, which the ranks then find out.
        let Some(everyone) = self.post.socket.everyone() else { return };
        for (bytes, index) in data.chunks(fragment).zip(first..) {
            let (sealer, spare) =
                ((self.post.casts, [index, id]), self.table.windows.tables().spare);
            self.post.send_sealed(everyone, sealer, Header::Cast { id, index }, bytes, spare);
        }
        let now = self.now();
        self.post.socket.transmit(now);
    }

    fn reach(&mut self, id: u64) -> Option<u64> {
        for _ in 0..=2 * FragmentEntry::MAX_WINDOW / BATCH {
            self.refresh();
            if !self.has_more {
                break;
            }
        }
        let index = self.listening(id)?;
        let Phase::Listening { reach, .. } = self.table.get(index).entry.phase else { return None };
        Some(reach)
    }

    fn take(&mut self, batch: Batch, data: &mut [u8]) -> Heard {
        let (fragment, count) =
            (self.post.terms.fragment, data.chunks(batch.fragment.max(1)).len());
        let all = !u64::MAX.unbounded_shl(count as u32);
        let is_first = batch.fragment == 0;
        let Some(index) = (if is_first { self.listen(batch.id) } else { self.listening(batch.id) })
        else {
            return Heard { missing: all, fragment, ..Heard::default() };
        };
        let missing = self.table.get(index).hand_over(batch, data);
        let runs = self.table.used().iter().filter(|e| matches!(e.phase, Phase::Listening { .. }));
        let more = count.min(usize::from(DEAF / 3).div_ceil(runs.count())) as u8;
        self.unheard = if missing == all { self.unheard.saturating_add(more) } else { 0 };
        Heard { missing, fragment, room: self.post.terms.window, is_deaf: self.unheard >= DEAF }
    }

    fn complain(&mut self, rank: Rank) {
        if !core::mem::replace(&mut self.is_blocked, true) {
            #[cfg(feature = "defmt")]
            defmt::warn!("broadcast does not reach rank {}: using the tree", rank);
            self.post.socket.report_unreached(rank);
        }
    }

    fn end(&mut self, id: u64, is_blocked: bool) {
        self.is_blocked |= is_blocked;
        if let Some(index) = self.listening(id) {
            self.table.get(index).entry.phase = Phase::Free;
        }
    }
}
