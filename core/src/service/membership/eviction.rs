//! Closing a connection that is not in use, to make room for another.
//!
//! After a shrink a rank has new neighbours, and a board has no room for the old ones too. So such a rank
//! may go over its limit of connections, and then asks one peer after another to hang up until it is
//! within it again. Either may dial the other later.
//!
//! The asker says how much credit it owes, and announces no message until it has the answer. If that
//! credit is all that the peer lacks, no message is on its way.
//!
//! The answer may be lost as the peer closes, so a close stands for it. That must not hide the loss of a message, so the
//! peer agrees only once the asker has all its own credit back, and until then returns that and stays.

use super::Membership;
use super::agreement::Voter;
use crate::connection::{JobStage, LOOPBACK};
use crate::vocabulary::{Cause, Instant};
use crate::wire::membership::Word;

/// The milliseconds after which it asks again.
const RETRY: u32 = 5;

impl Membership<'_, '_> {
    fn is_in_use(&mut self, id: u32) -> bool {
        let peer = self.below.peers.channel(id).peer;
        self.is_neighbour(peer)
            || self.state.own.is_returning
            || self.below.peers.state.is_serving
            || self.below.peers.state.stage == JobStage::Closing
            || !self.below.is_unused(id)
    }

    pub(super) fn make_room(&mut self, now: Instant) {
        let peers = &self.below.peers;
        let is_asking = peers.used_channels().any(|it| it.is_open() && it.ending.is_hanging_up);
        if peers.state.connections <= peers.connection_limit() || is_asking {
            return;
        }
        let (first, all) = (self.state.victim + 1, peers.channel_ids());
        for id in (first..all.end).chain(0..first.min(all.end)).filter(|&id| id != LOOPBACK) {
            let channel = *self.below.peers.channel(id);
            if channel.is_open()
                && (self.state.own.has_verdict() || self.record_of(channel.peer).has_spoken())
                && !self.below.awaits_answer(id)
                && !self.is_in_use(id)
                && self.put(
                    id,
                    Word::HangUp { owed: channel.credit.owed, is_paid: channel.credit.is_whole() },
                )
            {
                (self.below.peers.channel(id).ending.is_hanging_up, self.state.victim) = (true, id);
                return self.below.peers.mark_dirty(id);
            }
        }
        self.state.due_at = self.state.due_at.min(now.plus_millis(RETRY));
    }

    pub(super) fn on_hang_up(&mut self, id: u32, word: Word) -> Result<(), Cause> {
        let channel = *self.below.peers.channel(id);
        match word {
            Word::HangUp { owed, is_paid } => {
                let is_clear = channel.credit.left.checked_add(owed) == Some(channel.credit.window);
                if is_clear && is_paid && !self.is_in_use(id) && self.put(id, Word::HungUp) {
                    self.finish_hanging_up(id);
                } else {
                    self.below.peers.connection(id).return_credit();
                    self.below.peers.channel(id).ending.must_stay = true;
                }
            }
            Word::HungUp if channel.ending.is_hanging_up => self.finish_hanging_up(id),
            Word::Stay if channel.ending.is_hanging_up => {
                self.below.peers.channel(id).ending.is_hanging_up = false
            }
            _ => return Err(Cause::Garbled),
        }
        self.below.peers.mark_dirty(id);
        Ok(())
    }

    pub(super) fn refuse_to_hang_up(&mut self, id: u32) {
        if self.below.peers.channel(id).ending.must_stay && self.put(id, Word::Stay) {
            self.below.peers.channel(id).ending.must_stay = false;
        }
    }

    /// The channel closes once it is flushed, and its peer is dialled again if it is needed.
    pub(super) fn finish_hanging_up(&mut self, id: u32) {
        if self.below.is_clear(id) {
            self.below.retire(id);
        } else {
            // It has sent something, so it has not agreed.
            let peer = self.below.peers.channel(id).peer;
            self.shut_out(peer, Cause::Closed);
        }
        self.schedule_now();
    }
}
