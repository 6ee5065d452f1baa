//! Connections that end, and peers that are lost.

use super::{Change, PeerEntry, PeerState, Peers};
use crate::connection::{self, LOOPBACK, Step};
use crate::link::ChannelId;
use crate::vocabulary::linking::MEMBERSHIP;
use crate::vocabulary::{Cause, HOSTED, Rank};

impl Peers<'_> {
    /// Closes a channel that is no peer's any more, once what it has to say has been written.
    pub(crate) fn part(&mut self, id: u32) {
        self.cancel_dial(id);
        self.channel(id).step = Step::Refusing;
        self.mark_dirty(id);
    }

    /// Writes a channel that is not open.
    pub(crate) fn write_handshake(&mut self, id: u32) {
        self.connection(id).flush();
        let connection::State { step, stream, .. } = self.channel(id);
        if *step == Step::Refusing && (stream.is_flushed() || stream.ended.is_some()) {
            self.close(id);
        }
    }

    /// Closes a channel that is not open.
    pub(crate) fn close(&mut self, id: u32) {
        self.cancel_dial(id);
        self.link.close(ChannelId(id));
        *self.channel(id) = connection::State::FREE;
    }

    /// If the channel was a dial in flight, the peer is dialled again.
    fn cancel_dial(&mut self, id: u32) {
        let peer = self.channel(id).peer;
        if !core::mem::replace(&mut self.channel(id).is_stranger, true)
            && self.peer(peer).channel.take_if(|dial| *dial == id).is_some()
        {
            self.dial_later(peer);
        }
    }

    /// The channel has ended or misbehaved.
    #[cold]
    pub(crate) fn drop_channel(&mut self, id: u32, cause: Cause) {
        let connection::State { step, peer, is_stranger, is_call, ending, credit, .. } =
            *self.channel(id);
        self.state.channels_changed = true;
        if step == Step::Open {
            return match cause {
                // Its last word may have been lost as it closed. But so may a message of ours that still has its credit.
                Cause::Closed
                    if MEMBERSHIP.is_linked() && ending.is_hanging_up && credit.is_whole() =>
                {
                    self.note(peer, Change::HUNG_UP)
                }
                _ => self.lose(peer, if ending.heard_close { Cause::Failed } else { cause }),
            };
        }
        #[cfg(feature = "defmt")]
        defmt::debug!("a handshake failed: {}", cause);
        if HOSTED && cause != Cause::Closed {
            self.note_answer(id);
        }
        self.part(id);
        // What a stranger says or does has no bearing on any peer. A connection that was merely
        // closed may have lost to another, or have made way.
        if is_stranger || cause == Cause::Closed {
            return;
        }
        if cause == Cause::Expelled {
            self.state.expelled_by = Some(Rank(peer));
        }
        if is_call {
            return;
        }
        let only_explains = match cause {
            // To give up would end our other peers' bootstraps too, again and again.
            Cause::Dismissed => self.run() == 0 && !self.state.is_elastic,
            // Anybody can cause these, and the bootstrap has shown that the peer has our key and version.
            Cause::WrongKey | Cause::WrongVersion | Cause::OldVersion | Cause::Garbled => {
                self.run() != 0 && self.state.me.identity.liveness != 0
            }
            _ => false,
        };
        if only_explains {
            self.peer(peer).refusal_cause = Some(cause);
        } else if self.peer(peer).standing != PeerState::Open {
            self.lose(peer, cause);
        }
    }

    /// An open channel stays, dead, until the next layer has no more use for it and [frees](Self::free_channel) it.
    #[cold]
    pub(crate) fn lose(&mut self, peer: u32, cause: Cause) {
        let PeerEntry { standing, refusal_cause, channel, .. } = *self.peer(peer);
        if matches!(standing, PeerState::Lost(_)) {
            return;
        }
        let gave_up = standing != PeerState::Open
            && matches!(cause, Cause::Absent | Cause::Unreachable | Cause::Silent);
        self.peer(peer).standing =
            PeerState::Lost(refusal_cause.filter(|_| gave_up).unwrap_or(cause));
        self.state.connections -= u32::from(standing == PeerState::Wanted);
        match channel {
            Some(id) if standing == PeerState::Wanted => self.close(id),
            Some(id) => {
                if id != LOOPBACK {
                    self.link.close(ChannelId(id));
                }
                self.channel(id).step = Step::Dead;
            }
            None => {}
        }
        self.note(peer, Change::LOST);
    }

    /// Frees a dead channel.
    pub(crate) fn free_channel(&mut self, id: u32) {
        let peer = self.channel(id).peer;
        *self.channel(id) = connection::State::FREE;
        self.peer(peer).channel = None;
        self.state.connections -= 1;
    }

    /// A peer that is wanted or connected is so no longer, and may be dialled again.
    pub(crate) fn release(&mut self, peer: u32) {
        let entry = self.peer(peer);
        (entry.standing, entry.channel, entry.waited, entry.refusal_cause) =
            (PeerState::Idle, None, 0, None);
        self.state.connections -= 1;
    }

    /// A lost peer, whose channel has been freed, has a new life.
    pub(crate) fn revive(&mut self, peer: u32) {
        let next_changed = self.peer(peer).next_changed;
        *self.peer(peer) = PeerEntry { next_changed, ..PeerEntry::EMPTY };
    }

    /// Closes every connection at once, with no word to anybody.
    pub(crate) fn close_all(&mut self) {
        for id in self.remote_channel_ids() {
            if self.channel(id).is_connected() {
                self.link.close(ChannelId(id));
            }
        }
    }
}
