//! Closing a connection that is not in use, to make room for another.
//!
//! After a shrink a rank has new neighbours, and a board has no room for the old ones too. So such a rank
//! may go over its limit of connections, and then asks one peer after another to hang up until it is
//! within it again. Either may dial the other later.
//!
//! The asker says how much credit it owes, and announces no message until it has the answer. If that
//! credit is all that the peer lacks, no message is on its way.

use super::channel::{Body, LOOPBACK, Standing, Step};
use super::list::NIL;
use super::slot::Phase;
use super::{Machine, Stage};
use crate::recovery::agreement::Voter;
use crate::wire::word::Word;
use crate::{Cause, Instant};

/// The milliseconds after which it asks again.
const RETRY: u32 = 5;

impl Machine<'_> {
    fn is_in_use(&mut self, id: u32) -> bool {
        let channel = *self.channel(id);
        let is_neighbour = self.is_neighbour(channel.peer);
        let mut slots = self.slots[..self.state.unused as usize].iter();
        is_neighbour
            || self.state.muster.own.is_returning
            || self.state.notes.regions > 0
            || self.state.stage == Stage::Closing
            || !channel.inbox.is_empty()
            || channel.body != Body::None
            || channel.outbox.first().is_some()
            || slots.any(|slot| slot.peer == channel.peer && slot.phase != Phase::Free)
    }

    pub(super) fn make_room(&mut self, now: Instant) {
        let is_asking = self.channels.iter().any(|it| it.step == Step::Open && it.is_hanging_up);
        if self.state.connections <= self.connection_limit() || is_asking {
            return;
        }
        let (first, all) = (self.state.muster.victim + 1, self.channel_ids());
        for id in (first..all.end).chain(0..first.min(all.end)).filter(|&id| id != LOOPBACK) {
            let channel = *self.channel(id);
            if channel.step == Step::Open
                && (self.has_shrunk() || self.seat(channel.peer).has_spoken())
                && !channel.awaits_verdict()
                && !self.is_in_use(id)
                && self.pipe(id).put(Word::HangUp { owed: channel.inbox.owed }.into())
            {
                (self.channel(id).is_hanging_up, self.state.muster.victim) = (true, id);
                return self.mark_dirty(id);
            }
        }
        self.state.muster.due_at = self.state.muster.due_at.min(now.plus_millis(RETRY));
    }

    pub(super) fn on_hang_up(&mut self, id: u32, word: Word) -> Result<(), Cause> {
        let channel = *self.channel(id);
        match word {
            Word::HangUp { owed } => {
                let is_clear = channel.credit.checked_add(owed) == Some(channel.window);
                if is_clear && !self.is_in_use(id) && self.pipe(id).put(Word::HungUp.into()) {
                    self.finish_hanging_up(id);
                } else {
                    self.channel(id).must_stay = true;
                }
            }
            Word::HungUp if channel.is_hanging_up => self.finish_hanging_up(id),
            Word::Stay if channel.is_hanging_up => self.channel(id).is_hanging_up = false,
            _ => return Err(Cause::Garbled),
        }
        self.mark_dirty(id);
        Ok(())
    }

    pub(super) fn refuse_to_hang_up(&mut self, id: u32) {
        if self.channel(id).must_stay && self.pipe(id).put(Word::Stay.into()) {
            self.channel(id).must_stay = false;
        }
    }

    /// The channel closes once it is flushed, and its peer is dialled again if it is needed.
    pub(super) fn finish_hanging_up(&mut self, id: u32) {
        let peer = self.channel(id).peer;
        if self.channel(id).body != Body::None
            || !self.channel(id).inbox.is_empty()
            || self.slots[..self.state.unused as usize].iter().any(|slot| {
                slot.peer == peer
                    && !matches!(slot.phase, Phase::Fresh | Phase::Posted(_))
                    && slot.is_waiting()
                    || slot.peer == peer && slot.debt.is_some()
            })
        {
            // It has sent something, so it has not agreed.
            return self.lose(peer, Cause::Closed);
        }
        let entry = self.peer(peer);
        (entry.standing, entry.channel, entry.waited) = (Standing::Idle, NIL, 0);
        self.state.connections -= 1;
        self.part(id);
        let mut slots = self.slots[..self.state.unused as usize].iter();
        if slots.any(|slot| slot.peer == peer && slot.is_waiting()) && self.reserve_connection(peer)
        {
            self.dial_later(peer);
        }
        self.state.muster.stir();
    }
}
