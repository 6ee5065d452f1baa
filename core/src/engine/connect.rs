//! Dialling a peer when an operation first needs it, taking calls, and losing peers.

use super::channel::{Body, LOOPBACK, Standing, Step};
use super::inbox::Record;
use super::list::NIL;
use super::slot::{Fault, Phase};
use super::{Blame, Machine, Stage};
use crate::transport::{ChannelId, Incoming, LinkError};
use crate::{Cause, Error, Instant, Limit, Rank, Result};

/// With this many strangers in their handshake, the oldest makes way at once for a new one.
const CROWD: usize = 8;
/// The least wait before dialling again, in milliseconds.
const REDIAL: u32 = 10;

impl Machine<'_> {
    /// How many peers can be connected at once.
    pub(crate) fn connection_limit(&self) -> u32 {
        self.channels.len() as u32 - 2
    }

    pub(super) fn open_loopback(&mut self) {
        self.open_unproved(LOOPBACK, self.state.rank);
    }

    /// Opens channel `id`, with no handshake, to a peer whose storage is like ours.
    fn open_unproved(&mut self, id: u32, peer: u32) {
        let (window, channel) = (self.layout.credit as u32, self.channel(id));
        (channel.step, channel.peer, channel.window, channel.credit) =
            (Step::Open, peer, window, window);
        (self.peer(peer).standing, self.peer(peer).channel) = (Standing::Open, id);
    }

    /// For the checker, whose ranks are all alike and all connected. Returns the channel.
    #[doc(hidden)]
    pub fn connect_directly(&mut self, peer: Rank) -> ChannelId {
        let id = self.state.unused_channel;
        (self.state.unused_channel, self.state.connections) = (id + 1, self.state.connections + 1);
        self.open_unproved(id, peer.0);
        ChannelId(id)
    }

    /// An operation needs `peer`.
    #[inline]
    pub(super) fn want(&mut self, peer: u32) -> Result<()> {
        if self.peer(peer).standing == Standing::Idle {
            if !self.reserve_connection(peer) {
                return Err(Error::Exhausted(Limit::Connections));
            }
            self.dial(peer);
        }
        Ok(())
    }

    pub(super) fn reserve_connection(&mut self, peer: u32) -> bool {
        if self.peer(peer).standing == Standing::Idle
            && (self.state.connections < self.connection_limit()
                || self.state.muster.hooks.is_some())
        {
            // One that shrinks may have to make room.
            self.state.muster.stir();
            self.state.connections += 1;
            self.peer(peer).standing = Standing::Wanted;
        }
        self.peer(peer).standing == Standing::Wanted
    }

    fn dial(&mut self, peer: u32) {
        let Some(id) = self.vacancy() else { return self.dial_later(peer) };
        match self.link.dial(ChannelId(id), Rank(peer)) {
            Ok(()) => self.greet(id, peer),
            Err(LinkError::Closed) => self.dial_later(peer),
            Err(LinkError::Unreachable) => self.lose(peer, Cause::Unreachable),
            Err(LinkError::NoSocket) => self.lose(peer, Cause::NoSocket),
            Err(LinkError::Refused(cause)) => self.lose(peer, cause),
        }
    }

    pub(super) fn dial_later(&mut self, peer: u32) {
        let pause = (REDIAL + self.peer(peer).waited / 4).min(self.state.tick_period);
        self.state.redial_at = self.state.redial_at.min(self.link.now().plus_millis(pause));
    }

    pub(super) fn redial(&mut self) {
        self.state.redial_at = Instant::NEVER;
        for peer in 0..self.state.size {
            if self.peer(peer).standing == Standing::Wanted && self.peer(peer).channel == NIL {
                self.dial(peer);
            }
        }
    }

    pub(super) fn accept_incoming(&mut self) {
        for _ in 0..CROWD {
            let Some(incoming) = self.link.incoming() else { return };
            let Some(id) = self.vacancy() else { return };
            self.link.accept(ChannelId(id));
            match incoming {
                _ if self.state.stage == Stage::Closing => self.link.close(ChannelId(id)),
                Incoming::Stranger => self.greet(id, NIL),
                Incoming::Wired(peer) if peer.0 < self.state.size => {
                    // This is the only way to that peer, so it counts as our own dial.
                    self.reserve_connection(peer.0);
                    self.greet(id, peer.0);
                }
                Incoming::Wired(_) => self.link.close(ChannelId(id)),
            }
        }
    }

    /// A free channel, if need be at the cost of a stranger who has not proved itself.
    pub(super) fn vacancy(&mut self) -> Option<u32> {
        if let Some(id) = self.channels.iter().position(|channel| channel.step == Step::Free) {
            self.state.unused_channel = self.state.unused_channel.max(id as u32 + 1);
            return Some(id as u32);
        }
        let strangers = || {
            let channels = self.channels.iter().zip(0..);
            channels.filter(|(c, _)| c.peer == NIL && c.step != Step::Dead)
        };
        let age = |serial: u32| self.state.handshakes.wrapping_sub(serial);
        let (oldest, id) = strangers().max_by_key(|(channel, _)| age(channel.serial))?;
        if oldest.silent <= self.state.tick_period && strangers().count() < CROWD {
            return None;
        }
        self.close(id);
        Some(id)
    }

    /// Closes a channel that never opened, once the other end has been told why.
    pub(super) fn part(&mut self, id: u32) {
        self.disown(id);
        self.channel(id).step = Step::Parting;
        self.mark_dirty(id);
    }

    pub(super) fn write_handshake(&mut self, id: u32) {
        self.pipe(id).flush();
        let channel = self.channel(id);
        if channel.step == Step::Parting
            && (channel.pipe.is_flushed() || channel.pipe.ended.is_some())
        {
            self.close(id);
        }
    }

    /// Closes a channel that never opened.
    pub(super) fn close(&mut self, id: u32) {
        self.disown(id);
        self.link.close(ChannelId(id));
        self.channel(id).reset();
    }

    /// If the channel was a dial in flight, the peer is dialled again.
    fn disown(&mut self, id: u32) {
        let peer = core::mem::replace(&mut self.channel(id).peer, NIL);
        if peer != NIL && self.peer(peer).channel == id {
            self.peer(peer).channel = NIL;
            self.dial_later(peer);
        }
    }

    /// The channel has ended or misbehaved.
    pub(super) fn drop_channel(&mut self, id: u32, cause: Cause) {
        let channel = *self.channel(id);
        self.state.muster.stir();
        if let Some(hooks) = self.state.muster.hooks
            && channel.is_hanging_up
            && (channel.step, cause) == (Step::Open, Cause::Closed)
        {
            // Its last word may have been lost as it closed.
            return (hooks.retire)(self, id);
        } else if channel.step == Step::Open {
            return self.lose(
                channel.peer,
                if channel.ending.heard_close { Cause::Failed } else { cause },
            );
        }
        #[cfg(feature = "defmt")]
        defmt::debug!("a handshake failed: {}", cause);
        self.part(id);
        // What a stranger says or does has no bearing on any peer. A connection that was merely
        // closed may have lost to another, or have made way.
        if channel.peer == NIL || cause == Cause::Closed {
            return;
        }
        if cause == Cause::Expelled {
            self.state.muster.expelled_by = Some(Rank(channel.peer));
        }
        if channel.is_call {
            return;
        }
        if cause == Cause::Dismissed && self.state.run == 0 && self.state.muster.hooks.is_none() {
            // To give up would end our other peers' roll calls too, again and again.
            self.peer(channel.peer).rebuffed = true;
        } else if self.peer(channel.peer).standing != Standing::Open {
            self.lose(channel.peer, cause);
        }
    }

    /// It has been wanted for too long. That is not its fault if no channel has come free to dial it on.
    pub(super) fn give_up_on(&mut self, peer: u32, cause: Cause) {
        let is_full = self.channels.iter().all(|it| matches!(it.step, Step::Open | Step::Dead));
        let hooks = self.state.muster.hooks.filter(|_| is_full);
        if hooks.is_none_or(|hooks| (hooks.is_neighbour)(self, peer)) {
            return self.lose(peer, cause);
        }
        self.fail_all(Fault::NoRoom, &|slot| slot.peer == peer);
        (self.peer(peer).standing, self.peer(peer).waited) = (Standing::Idle, 0);
        self.state.connections -= 1;
    }

    /// Fails all that waits for `peer`. The whole messages that it sent can still be received.
    pub(super) fn lose(&mut self, peer: u32, cause: Cause) {
        let before = *self.peer(peer);
        if matches!(before.standing, Standing::Lost(_)) {
            return;
        }
        if cause == Cause::NoSocket {
            self.note_fault(Blame::Own);
        }
        let gave_up = matches!(cause, Cause::Absent | Cause::Unreachable);
        let cause = if gave_up && before.rebuffed { Cause::Dismissed } else { cause };
        (self.peer(peer).standing, self.state.vigil.calm) = (Standing::Lost(cause), 0);
        self.state.muster.own.has_news = true;
        self.state.muster.stir();
        self.fail_all(Fault::Lost(cause), &|slot| slot.peer == peer);
        self.retry_regions_soon();
        match before.standing {
            Standing::Open => self.shut(before.channel, cause),
            Standing::Wanted => {
                self.state.connections -= 1;
                if before.channel != NIL {
                    self.close(before.channel);
                }
            }
            _ => {}
        }
        // A finished peer that says goodbye has passed the job's last barrier, or has told us why not.
        if self.state.stage == Stage::Closing || before.finished && cause == Cause::Failed {
            return;
        }
        #[cfg(feature = "defmt")]
        defmt::warn!("lost rank {=u32}: {}", peer, cause);
        self.doom_job(Rank(peer), cause);
        if before.finished {
            return;
        }
        match self.state.posted.find(self.slots, |slot| slot.peer == NIL) {
            Some(wildcard) => {
                self.slot(wildcard).peer = peer;
                self.fail(wildcard, Fault::Lost(cause));
            }
            None => {
                self.peer(peer).unreported = true;
                self.state.unreported_losses += 1;
            }
        }
    }

    fn shut(&mut self, id: u32, cause: Cause) {
        if id != LOOPBACK {
            self.link.close(ChannelId(id));
        }
        self.channel(id).step = Step::Dead;
        while let Some(debtor) = self.channel(id).outbox.first() {
            self.discharge(id, debtor);
        }
        if let Body::Eager { record, .. } =
            core::mem::replace(&mut self.channel(id).body, Body::None)
        {
            let Record { owner, envelope, .. } = self.inbox(id).get(record);
            match owner {
                NIL => {}
                owner => self.conclude(owner, Phase::Failed(Fault::Lost(cause))),
            }
            self.inbox(id).remove(record, envelope.len);
        }
        self.forget_held(id);
        self.bury_if_empty(id);
    }

    pub(super) fn bury_if_empty(&mut self, id: u32) {
        let channel = self.channel(id);
        if channel.step == Step::Dead && channel.inbox.is_empty() && id != LOOPBACK {
            let peer = channel.peer;
            channel.reset();
            self.peer(peer).channel = NIL;
            self.state.connections -= 1;
        }
    }
}
