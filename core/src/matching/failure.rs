//! Operations that are cancelled or cannot complete, and peers that go.

use super::{ANY, Blame, Fault, LaneEntry, Matching, Next, OperationEntry, Phase};
use crate::connection::{JobStage, LOOPBACK, Step};
use crate::peers::Change;
use crate::vocabulary::Cause;
use crate::vocabulary::linking::{QUEUES, WILDCARDS};
use crate::wire::frame::Code;

/// An operation that has waited for this many ticks is looked into, and again after as many more.
const SUSPICION: u8 = 2;

impl Matching<'_> {
    /// Why a new operation's message cannot pass between this rank and its peer, if that is so.
    #[inline]
    pub(super) fn obstacle(&mut self, id: u32) -> Option<Fault> {
        let OperationEntry { peer, envelope, .. } = *self.entry(id);
        let peer = self.peers.peer(peer);
        match peer.loss() {
            // A collective checks with the peer instead, to learn what that called.
            _ if peer.finished && !envelope.context.is_collective() => Some(Fault::Finished),
            Some(cause) => Some(Fault::Lost(cause)),
            None => (peer.is_shrinking && !peer.finished).then_some(Fault::Shrinking),
        }
    }

    pub(crate) fn fail(&mut self, id: u32, fault: Fault) {
        self.withdraw(id);
        self.entry(id).fault = fault;
        self.table.conclude(id, Phase::Failed);
    }

    /// Fails every operation that `test` picks, of those that wait for a peer.
    pub(crate) fn fail_all(&mut self, fault: Fault, test: &dyn Fn(&OperationEntry) -> bool) {
        for id in self.table.ids() {
            if self.entry(id).is_waiting() && test(self.entry(id)) {
                self.fail(id, fault);
            }
        }
    }

    /// The operation has been dropped.
    pub(crate) fn cancel(&mut self, id: u32) {
        if self.entry(id).is_waiting() && self.entry(id).phase != Phase::Posted {
            self.note_fault(Blame::Own);
        }
        let OperationEntry { phase, is_receive, peer, envelope, fault, .. } = *self.entry(id);
        let has_loss = phase == Phase::Failed && fault == Fault::Dropped;
        if is_receive && phase == Phase::Complete || has_loss {
            self.lose(peer, &envelope);
        }
        self.withdraw(id);
        self.release(id);
    }

    /// Takes the operation out of its list and out of its transfer, and tells the peer if it knows
    /// of it. The caller sets the next phase.
    fn withdraw(&mut self, id: u32) {
        let phase = self.entry(id).phase;
        match phase {
            _ if self.entry(id).is_wait() => self.table.withdraw_wait(id),
            Phase::Posted => self.state.posted.remove(self.table.entries, id),
            Phase::Pulling => {
                self.drop_data(id);
                self.stop_awaiting_commit(id);
                self.owe(id, Code::Stop);
            }
            Phase::Matched | Phase::Stored => {
                QUEUES.enter();
                let channel = self.channel_of(id);
                if phase == Phase::Matched {
                    self.queue_matched(channel, id);
                }
                let at = self.entry(id).remote.entry;
                self.put_back(channel, at);
            }
            _ if self.entry(id).is_waiting() && self.detach_send(id) => self.owe(id, Code::Abort),
            _ => {}
        }
    }

    /// Ages the operations that have no match.
    pub(crate) fn tick(&mut self) {
        for id in self.table.ids() {
            let entry = self.entry(id);
            entry.waited = if entry.is_unmatched() { entry.waited % SUSPICION + 1 } else { 0 };
        }
    }

    /// Whether, as of the latest tick, it has waited for a match for long enough to look into why.
    pub(crate) fn has_waited_long(&mut self, id: u32) -> bool {
        self.entry(id).is_unmatched() && self.entry(id).waited == SUSPICION
    }

    /// Acts on the next peer that has changed, and hands that on.
    pub(crate) fn next_change(&mut self) -> Option<(u32, Change)> {
        let (peer, change) = self.peers.next_change()?;
        if change.has(Change::FINISHED) {
            self.fail_all(Fault::Finished, &|it| {
                it.peer == peer && !it.envelope.context.is_collective() && !it.is_try_probe()
            });
        }
        if let Some(cause) = self.peers.peer(peer).loss().filter(|_| change.has(Change::LOST)) {
            self.on_loss(peer, cause);
        }
        Some((peer, change))
    }

    /// Whether the loss of `peer` is one that the program should hear of. A finished peer that says goodbye has passed
    /// the job's last barrier, or has told us why not.
    pub(crate) fn is_untimely(&mut self, peer: u32, cause: Cause) -> bool {
        self.peers.state.stage != JobStage::Closing
            && !(self.peers.peer(peer).finished && cause == Cause::Failed)
    }

    /// Fails all that waits for `peer`. The whole messages that it has sent can still be received.
    fn on_loss(&mut self, peer: u32, cause: Cause) {
        if cause == Cause::NoSocket {
            self.note_fault(Blame::Own);
        }
        self.fail_all(Fault::Lost(cause), &|entry| entry.peer == peer);
        if let Some(channel) = self.peers.peer(peer).channel {
            self.shut(channel, cause);
        }
        if !self.is_untimely(peer, cause) {
            return;
        }
        // A rank that may have to rejoin tries to start the job until it finds it running, and is turned away meanwhile.
        #[cfg(feature = "defmt")]
        if self.peers.run() != 0 || !self.peers.state.is_elastic {
            defmt::warn!("lost rank {=u32}: {}", peer, cause);
        }
        if self.peers.peer(peer).finished {
            return;
        }
        if WILDCARDS.is_linked()
            && let Some(wildcard) =
                self.state.posted.list.find(self.table.entries, |entry| entry.peer == ANY)
        {
            self.entry(wildcard).peer = peer;
            self.fail(wildcard, Fault::Lost(cause));
        } else {
            self.backlog(peer).is_unreported = true;
            self.state.unreported_losses += 1;
        }
    }

    fn shut(&mut self, channel: u32, cause: Cause) {
        while let Some(id) = self.lane(channel).pending.first() {
            self.discharge(channel, id);
        }
        let lane = self.lane(channel);
        let LaneEntry { next, unexpected, .. } = core::mem::replace(lane, LaneEntry::EMPTY);
        lane.unexpected = unexpected;
        let cut_short = match next {
            _ if !QUEUES.is_linked() => ANY,
            Next::Matched { entry } => entry,
            Next::Record { at, .. } => {
                let owner = self.unexpected(channel).get(at).owner;
                self.unexpected(channel).remove(at);
                owner
            }
            _ => ANY,
        };
        self.fail_matched(cut_short, cause);
        self.wake_try_probes();
        self.free_if_drained(channel);
    }

    /// The eager message that this receive has matched, if it is one, is gone.
    fn fail_matched(&mut self, id: u32, cause: Cause) {
        if let Some(entry) = self.table.entries.get_mut(id as usize) {
            entry.fault = Fault::Lost(cause);
            self.table.conclude(id, Phase::Failed);
        }
    }

    #[inline]
    pub(super) fn free_if_drained(&mut self, channel: u32) {
        if self.peers.channel(channel).step == Step::Dead
            && self.lane(channel).unexpected.is_empty()
            && channel != LOOPBACK
        {
            self.peers.free_channel(channel);
        }
    }

    /// A lost peer has a new life, so what its former self has sent is dropped.
    pub(crate) fn revive(&mut self, peer: u32) {
        if self.peers.take_change(peer).has(Change::LOST) {
            self.on_loss(peer, Cause::Restarted);
        }
        for id in self.table.ids() {
            if (self.entry(id).peer, self.entry(id).phase) == (peer, Phase::Stored) {
                self.fail_matched(id, Cause::Restarted);
            }
        }
        if let Some(channel) = self.peers.peer(peer).channel {
            *self.lane(channel) = LaneEntry::EMPTY;
            self.peers.free_channel(channel);
        }
        self.mark_reported(peer);
        self.peers.revive(peer);
    }

    /// A channel that [is clear](Self::is_clear) is given up, while its peer lives on.
    pub(crate) fn retire(&mut self, channel: u32) {
        let peer = self.peers.channel(channel).peer;
        *self.lane(channel) = LaneEntry::EMPTY;
        self.peers.release(peer);
        self.peers.part(channel);
        let is_needed = self.table.in_use().any(|entry| entry.peer == peer && entry.is_waiting());
        if is_needed && self.peers.reserve_connection(peer) {
            self.peers.dial_later(peer);
        }
    }
}
