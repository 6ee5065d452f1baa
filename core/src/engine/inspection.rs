//! What a driver or the checker may ask of an engine, beside its operations.

use core::fmt;
use core::task::Waker;

use super::Machine;
use crate::connection::LONGEST_TICK;
use crate::link::ChannelId;
use crate::matching::{OperationEntry, Phase};
use crate::peers::PeerState;
use crate::region::Key;
use crate::service::one_sided::Wait;
#[cfg(feature = "std")]
use crate::vocabulary::linking::{PROBES, WILDCARDS};
use crate::vocabulary::{
    Call, Context, Error, Handle, Instant, Intent, Outgoing, Rank, Result, Wanted,
};

/// For telling states apart, and so without stale bytes.
impl fmt::Debug for Machine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (matching, peers) = (&self.matching, &self.matching.peers);
        let above =
            (&matching.table.entries, &matching.lanes, &matching.backlogs, &self.tables.calls);
        (&peers.table, &peers.channels, above).fmt(f)
    }
}

/// For finding a deadlock.
#[doc(hidden)]
impl Machine<'_> {
    /// Whether only a new frame from a peer can make anything happen.
    pub fn is_stuck(&mut self) -> bool {
        let peers = &self.matching.peers;
        let (has_tree, has_all) = (
            peers.run() != 0 && !peers.state.is_elastic,
            peers.table.iter().all(|peer| peer.standing != PeerState::Idle),
        );
        let reaches_all =
            has_all || has_tree && !self.audit().has_fatal_loss() || self.monitor().reaches_all();
        let services = &self.state.services;
        let is_decided = services.membership.due_at == Instant::NEVER;
        let is_still = |entry: &OperationEntry| match Wait::of(entry) {
            Some(wait) => wait.key != Key::Pause,
            None => entry.phase == Phase::Verdict && is_decided,
        };
        services.one_sided.retry_at == Instant::NEVER
            && self.detector().is_stuck(reaches_all, &is_still)
    }

    /// Returns whether the job is deadlocked. `is_idle` if the program has not run since the last call, nothing but
    /// the engine can wake it, and the engine [`is_stuck`](Self::is_stuck). A waiting driver calls it after each tick.
    pub fn look_for_deadlock(&mut self, is_idle: bool) -> bool {
        self.detector().look(is_idle);
        self.flush();
        self.state.services.deadlock.is_deadlocked()
    }

    pub fn wakers(&self) -> impl Iterator<Item = &Waker> {
        self.matching.table.wakers()
    }

    /// Gives `each` send, receive and probe in progress, in words, and whether it could go on if it were polled.
    pub fn transfers(&mut self, each: &mut dyn FnMut(&dyn fmt::Display, bool)) {
        for id in self.matching.table.ids() {
            let entry = self.matching.entry(id);
            let (transfer, is_unpolled) = (entry.transfer(), entry.is_unpolled());
            if entry.phase >= Phase::Posted && entry.peer != crate::matching::ANY
                || entry.is_waiting()
            {
                let call = self.call_of(transfer.envelope().context, transfer.envelope().tag);
                each(&transfer.within(call), is_unpolled);
            }
        }
    }

    pub fn call_of(&mut self, context: Context, number: u32) -> Option<Call> {
        Some(self.audit().call_of(context, number)).filter(|call| *call != Call::UNKNOWN)
    }

    /// For each task of a region that waits: whether for a lock, and for which rank if that is known.
    pub fn region_waits(&mut self, each: &mut dyn FnMut(Option<u32>, Option<Rank>)) {
        for id in self.matching.table.ids() {
            if let Some(Wait { region, key }) = Wait::of(self.matching.entry(id)) {
                let rank = self.one_sided().with_region(region, |region, _| region.awaited(key));
                each(if let Key::Lock(lock) = key { Some(lock) } else { None }, rank.flatten());
            }
        }
    }

    /// From each peer, the oldest message that has come and has no receive, as the error that it is
    /// if the job ends so.
    pub fn unreceived(&mut self) -> impl Iterator<Item = Error> {
        self.matching
            .peers
            .channel_ids()
            .filter_map(|channel| self.audit().left_over(channel, false))
    }
}

/// For MPI's C interface.
#[cfg(feature = "std")]
#[doc(hidden)]
impl Machine<'_> {
    /// Before the job starts: this rank runs a program of MPI's.
    pub fn declare_mpi(&mut self) {
        // It calls the endpoint itself.
        PROBES.link();
        WILDCARDS.link();
        self.matching.peers.state.is_mpi = true;
    }

    /// Once it has: whether all do.
    pub fn is_all_mpi(&self) -> bool {
        self.matching.peers.state.is_all_mpi
    }

    /// Whether a send, receive or probe has no match, as far as this rank knows.
    pub fn is_unmatched(&mut self, id: u32) -> bool {
        self.matching.entry(id).is_unmatched()
    }

    /// Cancels it if so, and returns whether it has.
    pub fn cancel_if_unmatched(&mut self, id: u32) -> bool {
        self.is_unmatched(id) && (self.cancel(id), true).1
    }

    /// Lets a receive that is too long to be eager lend its buffer again, for the bytes after those that have come.
    pub fn take_piece(&mut self, id: u32) {
        self.matching.take_piece(id);
    }
}

/// For the checker, which decides what timing would.
#[doc(hidden)]
impl Machine<'_> {
    /// Opens a channel, with no handshake, to a peer whose storage is like ours.
    pub fn connect_directly(&mut self, peer: Rank) -> ChannelId {
        self.matching.peers.connect_directly(peer)
    }

    /// Whether such a message to a rank like this one can be complete before its receive starts.
    pub fn may_buffer(&mut self, outgoing: &Outgoing) -> bool {
        self.matching.may_buffer(outgoing)
    }

    /// Starts a receive or probe, and returns its entry. No payload moves until it is polled.
    pub fn post(&mut self, wanted: &Wanted, intent: Intent) -> Result<u32> {
        self.resume(&mut Handle::Unstarted, |machine| machine.matching.post(wanted, intent))
            .map_err(|fault| self.refusal(fault))
    }

    /// Does at once what it would if those that are not polled now stayed so for long. Returns whether there are any.
    pub fn pass_unpolled(&mut self) -> bool {
        let is_due = self.matching.state.timer.due != Instant::NEVER;
        if is_due {
            let now = self.matching.peers.link.now();
            self.matching.state.timer.has_missed = true;
            self.matching.pass_unpolled(now, Some(u32::MAX - LONGEST_TICK));
            self.matching.state.timer.due = Instant::NEVER;
        }
        is_due
    }

    pub fn survivors(&mut self, each: &mut dyn FnMut(u32)) {
        self.membership().survivors().for_each(each);
    }

    /// Fails if any message was left over, once all have arrived.
    pub fn check_leftovers(&mut self) -> Result<()> {
        self.matching.untold_loss().map_or_else(|| self.audit().check_leftovers(), Err)
    }
}
