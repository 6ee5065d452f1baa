//! Datagrams that go to everybody at once.
//!
//! A rank that listens borrows a connection's entry, and keeps fragments in both its windows until the
//! broadcast takes them. A connection may claim the entry back, so a broadcast that is dropped need
//! not say so.

use super::connection::{Connection, Phase};
use super::fragments::{FragmentEntry, FragmentState};
use super::{BATCH, Datagrams, Fragments, Reliable};
use crate::Rank;
use crate::link::{Batch, Clock, Heard, Link, Multicast};
use crate::vocabulary::Mac;
use crate::wire::datagram::{CAST, Cast, MAX_HEADER, Packets};

/// A rank is deaf once it has missed this many fragments in a row. One batch of each run counts for a third
/// at most, because a cut in the network takes two.
const DEAF: u8 = 24;

impl<A: Copy> Connection<'_, A> {
    fn place(&mut self, index: u64) -> (&mut FragmentEntry, &mut [u8]) {
        let window = if index.is_multiple_of(2) { &mut self.outgoing } else { &mut self.incoming };
        window.fragment(((index / 2) as u32 % u32::from(window.len())) as u8)
    }

    /// Within a run a replay does no harm, since a fragment's bytes never change.
    pub(super) fn on_cast(
        &mut self,
        index: u64,
        casts: &Packets,
        sealed: (&[u8], usize, &Mac),
    ) -> Option<()> {
        index
            .checked_sub(self.state.nonce)
            .filter(|&ahead| ahead < 2 * u64::from(self.incoming.len()))?;
        let bytes = casts.open([index, self.state.id], sealed, core::mem::take(&mut self.spare))?;
        let (entry, space) = self.place(index);
        space.get_mut(..bytes.len())?.copy_from_slice(bytes);
        (entry.status, entry.len, entry.packet) =
            (FragmentState::Arrived, bytes.len() as u16, index as u32);
        self.state.last_echo = self.state.last_echo.max(index + 1);
        Some(())
    }

    /// Returns a bit for each fragment that has not come.
    fn hand_over(&mut self, Batch { first, fragment, .. }: Batch, data: &mut [u8]) -> u64 {
        let mut missing = 0;
        for (piece, index) in data.chunks_mut(fragment.max(1)).zip(first..) {
            let (entry, bytes) = self.place(index);
            match (entry.status, entry.packet, entry.len.into())
                == (FragmentState::Arrived, index as u32, piece.len())
            {
                true => piece.copy_from_slice(&bytes[..piece.len()]),
                false => missing |= 1 << (index - first),
            }
            self.state.nonce = index + 1;
        }
        missing
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock>
    Reliable<D, A, W, C>
{
    fn listening(&mut self, id: u64) -> Option<usize> {
        self.table.find(|state| state.id == id && state.phase == Phase::Listening)
    }

    fn listen(&mut self, id: u64) -> Option<usize> {
        let (index, now) = (self.table.vacancy()?, self.now());
        self.table.get(index).begin(Phase::Listening, None, id, now);
        Some(index)
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock> Multicast
    for Reliable<D, A, W, C>
{
    fn begin(&mut self) -> Option<u64> {
        (!self.is_blocked).then(|| self.table.draw(&self.secure.signer))
    }

    fn at_root(&mut self) -> Heard {
        Heard { fragment: self.secure.terms.fragment, room: u8::MAX, ..Heard::default() }
    }

    fn send(&mut self, Batch { id, first, fragment }: Batch, data: &[u8]) {
        // With no such address nobody hears it, which the ranks then find out.
        let Some(everyone) = self.secure.socket.everyone() else { return };
        let casts = self.secure.casts;
        for (bytes, index) in data.chunks(fragment).zip(first..) {
            let (sealer, spare) = ((&casts, [index, id]), self.table.windows.tables().spare);
            spare[..MAX_HEADER].copy_from_slice(bytemuck::bytes_of(&Cast {
                code: CAST,
                id,
                index,
            }));
            self.secure.send_sealed(everyone, sealer, (spare, MAX_HEADER), bytes);
        }
        let now = self.now();
        self.secure.socket.transmit(now);
    }

    fn reach(&mut self, id: u64) -> Option<u64> {
        for _ in 0..=2 * FragmentEntry::MAX_WINDOW / BATCH {
            self.refresh();
            if !self.has_more {
                break;
            }
        }
        let index = self.listening(id)?;
        Some(self.table.state(index).last_echo)
    }

    fn take(&mut self, batch: Batch, data: &mut [u8]) -> Heard {
        let (fragment, count) =
            (self.secure.terms.fragment, data.chunks(batch.fragment.max(1)).len());
        let all = !u64::MAX.unbounded_shl(count as u32);
        let is_first = batch.fragment == 0;
        let Some(index) = (if is_first { self.listen(batch.id) } else { self.listening(batch.id) })
        else {
            return Heard { missing: all, fragment, ..Heard::default() };
        };
        let missing = self.table.get(index).hand_over(batch, data);
        let runs = self.table.used().filter(|state| state.phase == Phase::Listening);
        let more = count.min(usize::from(DEAF / 3).div_ceil(runs.count())) as u8;
        self.unheard = if missing == all { self.unheard.saturating_add(more) } else { 0 };
        Heard { missing, fragment, room: self.secure.terms.window, is_deaf: self.unheard >= DEAF }
    }

    fn complain(&mut self, rank: Rank) {
        if !core::mem::replace(&mut self.is_blocked, true) {
            #[cfg(feature = "defmt")]
            defmt::warn!("broadcast does not reach rank {}: using the tree", rank);
            self.secure.socket.report_unreached(rank);
        }
    }

    fn end(&mut self, id: u64, is_blocked: bool) {
        self.is_blocked |= is_blocked;
        if let Some(index) = self.listening(id) {
            self.table.state(index).phase = Phase::Free;
        }
    }
}
