//! Calls that no operation needs, and that end with the handshake.
//!
//! A rank that would come back *asks to rejoin*: it calls one rank after another until one is in a running job.
//! That one notes its life, and once a verdict has let that life in, its peers dial it.
//!
//! One whose proof says where it listens *visits* each rank that has not seen that proof in its present life, until it
//! answers. It tries each once before it asks to rejoin, since its peers must find it.
//!
//! A rank that has no quorum *inquires* of the lost ones, since it may be the one that was cut off. One that has
//! voted it out says so, if its side has the quorum or is the larger.
//!
//! A verdict names a life by a hash of its seed. From then on, only that life is admitted under its rank number.

use super::agreement::{Own, Voter};
use super::{Membership, quorum};
use crate::connection::{JobStage, Step};
use crate::peers::PeerState;
use crate::service::ServiceEntry;
use crate::vocabulary::{Cause, Instant};
use crate::wire::handshake::{INQUIRING, Identity, RETURNING};
use crate::wire::membership::{Ballot, Fate};

/// In milliseconds: how long a call may go unanswered, which on a board includes a second for ARP.
const PATIENCE: u32 = 2500;
/// How long a verdict waits for the inquiries.
const HOLD: u32 = 800;

/// In place of a weight.
const VISIT: u32 = 0;

pub(super) struct Calling {
    /// Whom it has called last.
    target: u32,
    /// The channel of the call in progress, and that handshake's number.
    call: Option<(u32, u32)>,
    /// When that is given up, or else the next is made.
    at: Instant,
    /// Calls since one was answered from a running job, or since the inquiries began.
    misses: u32,
    /// How many ranks it has visited.
    visits: u32,
    pub(super) has_found_job: bool,
    pub(super) has_given_up: bool,
    /// Until when this rank asks to rejoin with no sign of a job, or holds up a verdict.
    until: Option<Instant>,
}

impl Calling {
    pub(super) const NEW: Self = Self {
        target: u32::MAX,
        call: None,
        at: Instant::ZERO,
        misses: 0,
        visits: 0,
        has_found_job: false,
        has_given_up: false,
        until: None,
    };

    /// The next attempt goes on with other ranks.
    pub(super) fn renewed(&self) -> Self {
        Self { target: self.target, visits: self.visits, ..Self::NEW }
    }

    pub(super) fn forget_inquiries(&mut self) {
        self.until = None;
    }
}

/// Never 0.
fn life(incarnation: u64) -> u32 {
    ((incarnation.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32).max(1)
}

impl Membership<'_, '_> {
    /// From now on this rank asks to rejoin, until it is let in or finds no job.
    pub(crate) fn begin_rejoining(&mut self) {
        (self.state.own, self.below.peers.state.me.is_returning) = (Own::returning(), true);
        let life = life(self.below.peers.state.me.identity.incarnation);
        self.below.peers.record(Ballot::blank(life));
        self.state.calling.until = Some(self.below.peers.link.now().plus_millis(self.patience()));
    }

    /// Of two sides, the larger has more weight, and of equal ones that with the lowest rank.
    fn weight(&self) -> u32 {
        let mut living = (0..self.ranks()).filter(|&rank| self.loss(rank).is_none());
        let lowest = living.next().unwrap_or(0).min(0xffff);
        (living.count() as u32 + 1).min(0xffff) << 16 | (0xffff - lowest)
    }

    fn lacks_quorum(&mut self) -> bool {
        self.own().is_minority || self.own().is_busy() && !quorum::is_reached(self)
    }

    /// Whether this rank has done what it can to learn if it has been voted out.
    pub(super) fn has_inquired(&mut self) -> bool {
        let now = self.below.peers.link.now();
        if self.state.calling.until.is_none() {
            let calling = &mut self.state.calling;
            (calling.until, calling.misses) =
                (Some(now.plus_millis(HOLD + 2 * self.below.peers.state.latency)), 0);
            if calling.call.is_none() {
                calling.at = now;
            }
            self.call_round(now);
        }
        let Calling { until, misses, call, .. } = self.state.calling;
        let is_waiting =
            |&until: &Instant| now < until && misses < self.ranks() + u32::from(call.is_some());
        let until = until.filter(is_waiting).unwrap_or(Instant::NEVER);
        self.state.due_at = self.state.due_at.min(until);
        until == Instant::NEVER && self.below.peers.state.expelled_by.is_none()
    }

    /// Ends the call in progress if it has had its time, and makes the next that is due.
    pub(super) fn call_round(&mut self, now: Instant) {
        let (size, own) = (self.ranks(), self.state.own);
        if let Some((id, serial)) = self.state.calling.call {
            let channel = self.below.peers.channel(id);
            let is_on = channel.serial == serial
                && channel.is_connected()
                && channel.step != Step::Refusing;
            if is_on && now < self.state.calling.at {
                return self.remind();
            } else if is_on {
                self.below.peers.close(id);
            }
            let is_rejoin_request = own.is_returning && self.below.peers.state.me.weight != VISIT;
            let calling = &mut self.state.calling;
            let is_answered = calling.has_found_job && calling.misses == 0 && is_rejoin_request;
            calling.call = None;
            self.state.calling.at = if is_answered { self.after_a_pause(now) } else { now };
        }
        if !own.is_returning && !self.lacks_quorum() {
            return self.visit_next(now);
        }
        while self.state.calling.call.is_none() && now >= self.state.calling.at {
            if own.is_returning
                && self.below.peers.state.me.listener.has_moved
                && self.state.calling.visits < size
            {
                let (until, calling) =
                    (now.plus_millis(2 * self.patience()), &mut self.state.calling);
                (calling.target, calling.visits, calling.until) =
                    (calling.visits, calling.visits + 1, Some(until));
                self.call(self.state.calling.target, VISIT, now);
                continue;
            }
            let (pause, calling) = (self.after_a_pause(now), &mut self.state.calling);
            let is_late = !calling.has_found_job && calling.until.is_some_and(|until| now >= until);
            if own.is_returning && (calling.misses >= size || is_late) {
                return calling.has_given_up = true;
            }
            // The one that has answered is called again.
            if calling.misses > 0 || !calling.has_found_job || !own.is_returning {
                calling.target = calling.target.wrapping_add(1) % size;
            }
            calling.misses = calling.misses.saturating_add(1);
            if !own.is_returning && calling.misses % (size + 1) == size {
                calling.at = pause;
            }
            let target = calling.target;
            self.call(target, self.weight(), now);
        }
        self.remind();
    }

    /// Goes round the ranks that are still to be visited, with a pause after each round.
    fn visit_next(&mut self, now: Instant) {
        if !self.below.peers.state.me.listener.has_moved {
            return;
        }
        let is_due = |(rank, entry): (u32, &ServiceEntry)| {
            let is_idle = self.below.peers.table[rank as usize].standing == PeerState::Idle;
            (is_idle && !entry.record.is_visited && rank != self.me()).then_some(rank)
        };
        let mut due = (0..).zip(self.entries.iter()).filter_map(is_due).peekable();
        if due.peek().is_none() {
            return;
        }
        let Calling { target, at, .. } = self.state.calling;
        if now >= at {
            let next = due.find(|&rank| rank >= target.wrapping_add(1));
            self.state.calling.target = next.unwrap_or(u32::MAX);
            self.state.calling.at = self.after_a_pause(now);
            next.into_iter().for_each(|rank| self.call(rank, self.weight(), now));
        }
        self.remind();
    }

    fn after_a_pause(&self, now: Instant) -> Instant {
        now.plus_millis((self.below.peers.state.me.identity.liveness / 4).max(1000))
    }

    fn remind(&mut self) {
        self.state.due_at = self.state.due_at.min(self.state.calling.at);
    }

    fn patience(&self) -> u32 {
        PATIENCE + 4 * self.below.peers.state.latency
    }

    fn call(&mut self, rank: u32, weight: u32, now: Instant) {
        let (patience, peers) = (self.patience(), &mut self.below.peers);
        let is_worth = match peers.peer(rank).standing {
            PeerState::Idle => {
                self.state.own.is_returning
                    || !self.entries[rank as usize].record.is_visited
                        && peers.state.me.listener.has_moved
            }
            PeerState::Lost(_) => !peers.peer(rank).finished,
            PeerState::Wanted | PeerState::Open => false,
        };
        peers.state.me.weight = weight;
        if let Some(id) = is_worth.then(|| peers.call(rank, 0)).flatten() {
            let calling = &mut self.state.calling;
            (calling.call, calling.at) =
                (Some((id, peers.state.handshakes)), now.plus_millis(patience));
        }
    }

    /// A rank of this job has proved itself. Returns whether the handshake goes on as usual.
    pub(super) fn validate(&mut self, id: u32, other: &Identity) -> Result<bool, Cause> {
        let (rank, run, is_returning) =
            (other.rank, self.below.peers.run(), self.own().is_returning);
        let (is_lost, record, channel) =
            (self.loss(rank).is_some(), *self.record_of(rank), *self.below.peers.channel(id));
        let is_the_life = record.life == life(other.incarnation);
        // The verdict that ends a job leaves out those whose programs go on.
        let is_out = record.fate == Fate::Out && self.below.peers.state.stage == JobStage::Running;
        let (is_running, is_minority) = (other.run > INQUIRING, self.own().is_minority);
        self.schedule_now();
        self.record_of(rank).is_visited = true;
        if other.flags & Identity::MOVED != 0 {
            self.below.peers.give_up_dial(rank, id);
        }
        let refusal = match other.run {
            _ if channel.is_call => {
                if is_returning && is_running {
                    let calling = &mut self.state.calling;
                    (calling.has_found_job, calling.misses) = (true, 0);
                }
                // Its refusal follows.
                self.below.peers.channel(id).step = Step::Proven;
                return Ok(false);
            }
            _ if is_returning && is_running => return Ok(true),
            INQUIRING if is_out && (!is_minority || self.weight() > other.credit) => {
                Cause::Expelled
            }
            INQUIRING => Cause::Dismissed,
            // To the caller that is only a connection which has failed.
            _ if is_returning || other.run == RETURNING && run == 0 => Cause::Closed,
            // It has come too late for this attempt at a start, and may be in time for the next.
            0 if run == 0 && is_lost && self.below.peers.state.majority_after != 0 => Cause::Closed,
            RETURNING if is_the_life && !is_lost && channel.dialled => return Ok(true),
            RETURNING if !channel.dialled && other.credit == VISIT => Cause::Dismissed,
            RETURNING => {
                // Before the loss closes it, if it is this rank's dial.
                self.below.peers.refuse(id, Cause::Dismissed);
                if is_the_life && !is_lost {
                    self.reach(rank)
                } else {
                    self.note_rejoin_request(rank, life(other.incarnation))
                }
                return Ok(false);
            }
            _ if is_running && other.run != run => return Err(Cause::Restarted),
            // It has started afresh, and learns from this rank's proof that there is a job.
            0 if self.state.own.has_verdict() && run != 0 => return Err(Cause::Restarted),
            _ if record.life != 0 && !is_the_life || is_out && !is_minority => Cause::Expelled,
            _ => return Ok(true),
        };
        self.below.peers.refuse(id, refusal);
        Ok(false)
    }
}
