//! Finding out that every rank is stuck, and nothing is in flight: an echo wave with extinction.
//!
//! A rank that has been stuck for a while joins the highest wave that it has heard of. It says
//! `Stuck` to every peer but the one that it heard from, and to that one when all others have said
//! so too. Connections keep their order, so `Stuck` also shows that nothing older is on its way.
//!
//! The first rank to stir after joining is stirred by a frame that was ahead of a `Stuck`. So it
//! has not answered yet, and never does: when it is stuck again it starts a higher wave. A wave
//! that comes back to its starter has therefore found a deadlock, however slow anybody was.

use super::channel::{Standing, Step};
use super::list::NIL;
use super::slot::Phase;
use super::{Condition, Machine, OperationEntry, Transfer};
use crate::Instant;
use crate::wire::frame::{Context, Frame};

/// The ticks for which a rank must be stuck. By then any error that a tick can find has been found.
const PATIENCE: u8 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// This rank has never been in a wave.
    None,
    /// It heard of the wave on the channel `parent`, or with `NIL` started it.
    Joined {
        parent: u32,
    },
    Answered,
    /// It has stirred since it joined.
    Void,
    Deadlocked,
}

pub(super) struct Vigil {
    /// Ticks since anything happened.
    pub(super) calm: u8,
    /// A count in the upper half, and the starter's rank in the lower.
    wave: u64,
    part: Part,
}

impl Vigil {
    pub(super) const NEW: Self = Self { calm: 0, wave: 0, part: Part::None };
}

#[doc(hidden)]
impl Machine<'_> {
    /// Returns whether the job is deadlocked. `is_idle` if the program has not run since the last
    /// call, nothing but the engine can wake it, and the engine [`is_stuck`](Self::is_stuck). A waiting driver calls it after each tick.
    pub fn keep_vigil(&mut self, is_idle: bool) -> bool {
        if !is_idle {
            self.state.vigil.calm = 0;
        }
        match self.state.vigil.part {
            Part::Deadlocked => {}
            _ if self.state.vigil.calm >= PATIENCE => self.follow_waves(),
            Part::None => {}
            _ => self.state.vigil.part = Part::Void,
        }
        self.flush();
        self.is_deadlocked()
    }

    /// Whether this rank has learnt that the job is deadlocked.
    pub fn is_deadlocked(&self) -> bool {
        self.state.vigil.part == Part::Deadlocked
    }

    /// The operations that wait for a match.
    pub fn waits(&self) -> impl Iterator<Item = Transfer> {
        self.used_slots().filter(|slot| slot.is_unmatched()).map(Transfer::of)
    }

    /// How many clones of `waker` the engine holds.
    pub fn clones_of(&self, waker: &core::task::Waker) -> usize {
        let wakers = self.used_slots().filter_map(|slot| slot.waker.as_ref());
        wakers.filter(|held| held.data() == waker.data()).count()
    }

    fn used_slots(&self) -> impl Iterator<Item = &OperationEntry> {
        self.slots[..self.state.unused as usize].iter()
    }

    /// Whether only a new frame from a peer can make anything happen.
    pub fn is_stuck(&self) -> bool {
        let state = &self.state;
        // A wave covers the ranks that are connected somehow, as all are by a whole job's tree.
        let reaches_all = self.peers.iter().all(|peer| peer.standing != Standing::Idle)
            || state.run != 0
                && state.muster.hooks.is_none()
                && self.spoilage(Context::JOB.collective()).is_none();
        let is_still = |slot: &OperationEntry| match slot.phase {
            Phase::Posted(_) => slot.peer != NIL || reaches_all,
            Phase::Watching(Condition::Region(wait)) => !wait.is_pause(),
            Phase::Watching(Condition::Verdict) => state.muster.due_at == Instant::NEVER,
            Phase::Watching(_) | Phase::Fresh | Phase::Streaming { .. } | Phase::Pulling => false,
            _ => true,
        };
        let mut open = self.channels.iter().filter(|channel| channel.step == Step::Open);
        self.used_slots().all(is_still)
            && state.woken.first().is_none()
            && state.notes.retry_at == Instant::NEVER
            && self.peers.iter().all(|peer| peer.standing != Standing::Wanted)
            && open.all(|channel| channel.pipe.is_flushed() && !channel.awaits_verdict())
    }

    fn neighbours(&self) -> impl Iterator<Item = (u32, u64)> {
        let open = self.channels.iter().zip(0..).skip(1).filter(|(c, _)| c.step == Step::Open);
        open.map(|(channel, id)| (id, channel.wave))
    }

    fn follow_waves(&mut self) {
        let (me, Vigil { wave, part, .. }) = (self.state.rank, &self.state.vigil);
        let highest = self.neighbours().max_by_key(|&(_, heard)| heard);
        let is_first = || self.neighbours().all(|(id, _)| self.channels[id as usize].peer > me);
        match highest.filter(|(_, heard)| heard > wave) {
            Some((parent, heard)) => self.join_wave(heard, parent),
            None if *part == Part::Void || *part == Part::None && is_first() => {
                self.join_wave(((wave >> 32) + 1) << 32 | u64::from(me), NIL);
            }
            None => {}
        }
        if let Vigil { wave, part: Part::Joined { parent }, .. } = self.state.vigil
            && self.neighbours().all(|(_, heard)| heard == wave)
        {
            self.state.vigil.part = Part::Answered;
            match parent {
                NIL => self.on_deadlock(),
                _ => self.tell(Frame::Stuck { wave }, &|id| id == parent),
            }
        }
    }

    fn join_wave(&mut self, wave: u64, parent: u32) {
        (self.state.vigil.wave, self.state.vigil.part) = (wave, Part::Joined { parent });
        self.tell(Frame::Stuck { wave }, &|id| id != parent);
    }

    pub(super) fn on_deadlock(&mut self) {
        if core::mem::replace(&mut self.state.vigil.part, Part::Deadlocked) != Part::Deadlocked {
            self.tell(Frame::Deadlock, &|_| true);
        }
    }
}
