//! The slow clock: heartbeats, and everything that would otherwise be a silent hang.
//!
//! None of this costs a message anything. The hot path sets flags, which are read a few times a
//! second. A rank that only sleeps *rests*: it has no tick until a heartbeat is due, or something happens.

use super::channel::{Body, LOOPBACK, Standing, Step};
use super::list::{List, NIL, QUEUE};
use super::slot::{Attention, Fault, Phase};
use super::{Condition, Intent, Machine, OperationEntry, Stage, State};
use crate::time::millis;
use crate::wire::frame::Frame;
use crate::{Cause, Instant};

const LONGEST_PERIOD: u32 = 250;
const LONGEST_REST: u32 = 3_600_000;
/// An operation that has waited this many ticks looks into why, and again after as many more.
const SUSPICION: u8 = 2;
/// The ticks for which a wait bears with an operation that nobody polls: if that is with the same
/// peer, and if it could hold up this one only by way of other ranks.
const NEGLECT: u8 = 8;
const DISTANT_NEGLECT: u8 = 240;
/// How long to wait for a peer's goodbye, even with no liveness time. Nothing depends on it.
const LAST_PATIENCE: u32 = 10_000;

/// The period of the ticks, for a liveness time of ours or a peer's.
pub(super) fn period_for(liveness: u32) -> u32 {
    if liveness == 0 { LONGEST_PERIOD } else { (liveness / 8).clamp(1, LONGEST_PERIOD) }
}

impl State {
    pub(super) fn next_tick(&self) -> Instant {
        self.last_tick.plus_millis(self.tick_period.max(self.rest))
    }
}

/// Adds `elapsed` to `waited`, and returns whether `patience` has run out. One tick counts for a
/// third of it at most: if this rank was itself stopped, its peers may have been too.
fn runs_out(waited: &mut u32, elapsed: u32, patience: u32) -> bool {
    *waited =
        waited.saturating_add(if patience == 0 { elapsed } else { elapsed.min(patience / 3 + 1) });
    patience != 0 && *waited > patience
}

impl Machine<'_> {
    pub(super) fn tick(&mut self, now: Instant) {
        let elapsed = millis(now - self.state.last_tick);
        // Whatever waits now has only just begun to.
        let waited = if core::mem::take(&mut self.state.rest) > 0 { 0 } else { elapsed };
        let is_calm = waited > 0 && self.is_calm();
        self.state.last_tick = now;
        self.state.vigil.calm = self.state.vigil.calm.saturating_add(1);
        let liveness = self.state.liveness;
        let (patience, cause) = match self.state.run {
            0 => (self.state.join_timeout, Cause::Absent),
            _ => (liveness, Cause::Silent),
        };
        for id in self.channel_ids().skip(1) {
            let channel = self.channel(id);
            // A stranger may be taking up a board's only spare socket.
            let patience = if channel.dialled { patience } else { liveness };
            if channel.step == Step::Open {
                self.tend(id, elapsed);
            } else if channel.is_connected() && runs_out(&mut channel.silent, waited, patience) {
                self.close(id);
            }
        }
        for rank in 0..self.state.size {
            let peer = self.peer(rank);
            if peer.standing == Standing::Wanted && runs_out(&mut peer.waited, waited, patience) {
                self.give_up_on(rank, cause);
            }
        }
        self.look_into_long_waits();
        self.look_for_neglect();
        if is_calm {
            self.state.rest = self.time_to_rest();
        }
    }

    /// Whether a rest must end. What has been heard is noted at once, since a peer's silence counts from then.
    pub(super) fn is_disturbed(&self) -> bool {
        let channels = &self.channels[1..self.state.unused_channel as usize];
        !self.is_calm() || channels.iter().any(|it| it.step == Step::Open && it.pipe.heard)
    }

    fn is_calm(&self) -> bool {
        let is_idle = |slot: &OperationEntry| match slot.phase {
            Phase::Watching(Condition::Verdict) => self.state.muster.own.is_returning,
            phase => matches!(phase, Phase::Free | Phase::Watching(Condition::Time(_))),
        };
        let mut channels = self.channels[..self.state.unused_channel as usize].iter();
        self.slots[..self.state.unused as usize].iter().all(is_idle)
            && channels.all(|channel| channel.step == Step::Open || !channel.is_connected())
            && self.peers.iter().all(|peer| peer.standing != Standing::Wanted)
    }

    /// Until the next heartbeat, or until a peer may have been silent for too long.
    fn time_to_rest(&self) -> u32 {
        let left = |limit: u32, spent: u32| {
            if limit == 0 { LONGEST_REST } else { limit.saturating_sub(spent) }
        };
        let (liveness, channels) =
            (self.state.liveness, &self.channels[1..self.state.unused_channel as usize]);
        let open = channels.iter().filter(|channel| channel.step == Step::Open);
        open.map(|it| {
            left(it.liveness / 4, it.quiet).min(left(liveness, it.silent)).min(left(it.excused, 0))
        })
        .fold(left(liveness / 4, 0), u32::min)
    }

    fn tend(&mut self, id: u32, elapsed: u32) {
        let liveness = match (self.state.liveness, self.state.stage) {
            (0, Stage::Closing) => LAST_PATIENCE,
            (liveness, _) => liveness,
        };
        let channel = self.channel(id);
        let spoke = core::mem::take(&mut channel.pipe.spoke);
        channel.quiet = if spoke { 0 } else { channel.quiet }.saturating_add(elapsed);
        let beat_is_due = channel.liveness != 0 && channel.quiet >= channel.liveness / 4;
        if beat_is_due {
            channel.beat.get_or_insert(0);
        }

        // While the next bytes are an operation's to read, it is we who are not listening.
        let deaf = matches!(channel.body, Body::Data { .. }) && channel.pipe.has_input();
        let heard = core::mem::take(&mut channel.pipe.heard);
        if heard || deaf || channel.excused > 0 {
            channel.silent = 0;
            // If we are late, the announcement may be much younger than our last tick.
            let spent = if heard { elapsed.min(LONGEST_PERIOD) } else { elapsed };
            channel.excused = channel.excused.saturating_sub(spent);
        } else if runs_out(&mut channel.silent, elapsed, liveness) {
            let peer = channel.peer;
            return self.lose(peer, Cause::Silent);
        }
        if beat_is_due {
            self.mark_dirty(id);
        }
    }

    fn look_into_long_waits(&mut self) {
        let mut senders_left = None;
        for id in self.slot_ids() {
            let slot = self.slot(id);
            if !slot.is_unmatched() {
                continue;
            }
            slot.waited = (slot.waited + 1) % SUSPICION;
            let OperationEntry { peer, envelope, waited: 0, phase, .. } = *slot else { continue };
            if peer == NIL {
                let left = *senders_left.get_or_insert_with(|| self.watch_every_peer());
                // Dialling may have failed this very operation.
                if !left && self.slot(id).phase == phase && phase != Phase::Posted(Intent::Peek) {
                    self.fail(id, Fault::NoSender);
                }
            } else if let Some(channel) = self.peer(peer).open_channel()
                && (envelope.context.is_collective() || envelope.context.is_for_subset())
            {
                let check = Frame::Check {
                    context: envelope.context,
                    number: envelope.tag,
                    call: envelope.call,
                };
                self.pipe(channel).put(check);
                self.mark_dirty(channel);
            }
        }
    }

    /// Dials every peer, so that a wildcard learns of its end. Returns whether any may yet send.
    fn watch_every_peer(&mut self) -> bool {
        let me = self.state.rank;
        let mut left =
            self.peer(me).oldest_held().is_some() || !self.channel(LOOPBACK).pipe.is_flushed();
        for rank in (0..self.state.size).filter(|&rank| rank != me) {
            if !self.state.few_peers {
                // Every rank has room for every peer, so this cannot fail.
                let _ = self.want(rank);
            }
            let (is_shrinking, peer) = (self.is_shrinking(rank), self.peer(rank));
            left |= !peer.finished && !is_shrinking && !matches!(peer.standing, Standing::Lost(_));
        }
        left
    }

    /// An operation is neglected if it holds up a transfer, has been woken, and is not polled.
    /// That alone is no fault, since the program may be computing. So the others are woken too,
    /// and one that is polled in vain again and again, while the first still is not, fails.
    fn look_for_neglect(&mut self) {
        let (mut longest, mut rank) = (0, NIL);
        for slot in &mut self.slots[..self.state.unused as usize] {
            let holds_up = slot.is_waiting() && !matches!(slot.phase, Phase::Posted(_))
                || slot.envelope.context.is_collective();
            if holds_up && slot.attention != Attention::None && !slot.nudged {
                slot.unpolled = slot.unpolled.saturating_add(1);
                if slot.unpolled > longest {
                    (longest, rank) = (slot.unpolled, slot.peer);
                }
            }
        }
        for peer in (0..self.state.size).filter(|_| longest > 0) {
            self.offer_neglected_sends(peer);
        }
        for id in self.slot_ids() {
            let slot = self.slot(id);
            let is_for_region = matches!(slot.phase, Phase::Watching(Condition::Region(_)));
            if !(slot.is_waiting() || is_for_region) || slot.attention != Attention::None {
                continue;
            }
            slot.strikes = slot.strikes.saturating_add(1).min(longest);
            if slot.strikes >= if slot.listens_to(rank) { NEGLECT } else { DISTANT_NEGLECT } {
                self.fail(id, Fault::Neglected { rank });
            } else if longest > 0 {
                self.wake(id);
                self.slot(id).nudged = true;
            }
        }
    }

    /// A short send that could not go at once needs a poll to go whole, and later sends queue behind
    /// it. If one of those is kept waiting, it is offered instead, for which its envelope is enough.
    fn offer_neglected_sends(&mut self, peer: u32) {
        let peer = *self.peer(peer);
        let is_kept_waiting =
            |slot: &OperationEntry| slot.attention == Attention::None && slot.strikes >= SUSPICION;
        let Some(channel) = peer.open_channel() else { return };
        let Some(waiting) = peer.fresh.find(self.slots, is_kept_waiting) else { return };
        for mut next in [peer.declined.first(), peer.fresh.first()] {
            while let Some(id) = next.filter(|&id| id != waiting) {
                let slot = self.slot(id);
                slot.synchronous |= slot.attention != Attention::None;
                next = List::<QUEUE>::after(self.slots, id);
            }
        }
        self.mark_dirty(channel);
    }
}
