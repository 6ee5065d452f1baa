//! Finding out that every rank is stuck, and nothing is in flight: an echo wave with extinction.
//!
//! A rank that has been stuck for a while joins the highest wave that it has heard of. It says
//! that it is stuck to every peer but the one that it heard from, and to that one when all others have said
//! so too. Connections keep their order, so that also shows that nothing older is on its way.
//!
//! The first rank to become active after joining is woken by a frame that was ahead of such a word. So it
//! has not answered yet, and never does: when it is stuck again it starts a higher wave. A wave
//! that comes back to its starter has therefore found a deadlock, however slow anybody was.

use super::{Service, ServiceEntry};
use crate::matching::{ANY, Matching, OperationEntry, Phase};
use crate::peers::Change;
use crate::vocabulary::{Cause, HOSTED, Instant};
use crate::wire::frame::Code;

/// The ticks for which a rank must be stuck. By then any error that a tick can find has been found.
const PATIENCE: u8 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// This rank has never been in a wave.
    None,
    /// It heard of the wave on the channel `parent`, or with none started it.
    Joined {
        parent: Option<u32>,
    },
    Answered,
    /// It has been active since it joined.
    Void,
    Deadlocked,
}

pub(crate) struct State {
    /// Ticks since anything happened.
    pub(crate) idle_ticks: u8,
    /// A count in the upper half, and the starter's rank in the lower.
    wave: u64,
    part: Part,
}

impl State {
    pub(crate) const NEW: Self = Self { idle_ticks: 0, wave: 0, part: Part::None };

    pub(crate) fn is_deadlocked(&self) -> bool {
        self.part == Part::Deadlocked
    }
}

/// A frame's payload is the wave in which its sender is stuck, or else nothing: no rank will ever go on.
pub(crate) struct Detector<'m, 'a> {
    pub(crate) state: &'m mut State,
    pub(crate) entries: &'m mut [ServiceEntry],
    pub(crate) below: &'m mut Matching<'a>,
}

impl Service for Detector<'_, '_> {
    fn on_frame(&mut self, channel: u32, len: usize) -> Result<(), Cause> {
        let (peer, mut wave) = (self.below.peers.channel(channel).peer, [0; 8]);
        self.below.peers.take_payload(channel, len, &mut wave)?;
        match len {
            0 => self.on_deadlock(),
            _ => self.entries[peer as usize].wave = [u64::from_le_bytes(wave); _],
        }
        Ok(())
    }

    fn on_change(&mut self, peer: u32, change: Change) {
        if HOSTED && change.has(Change::OPENED) {
            self.entries[peer as usize].wave = [0; _];
        }
    }

    fn on_tick(&mut self) {
        self.notice_activity();
        self.state.idle_ticks = self.state.idle_ticks.saturating_add(1);
    }
}

impl Detector<'_, '_> {
    fn notice_activity(&mut self) {
        if core::mem::take(&mut self.below.peers.state.has_activity) {
            self.state.idle_ticks = 0;
        }
    }

    /// A waiting driver calls it after each tick. `is_idle` if the program has not run since the last call, nothing
    /// but the engine can wake it, and the engine [`is_stuck`](Self::is_stuck).
    pub(crate) fn look(&mut self, is_idle: bool) {
        self.below.peers.state.has_activity |= !is_idle;
        self.notice_activity();
        match self.state.part {
            Part::Deadlocked => {}
            _ if self.state.idle_ticks >= PATIENCE => self.follow_waves(),
            Part::None => {}
            _ => self.state.part = Part::Void,
        }
    }

    /// Whether only a new frame from a peer can make an operation go on. A wave covers the ranks that are connected
    /// somehow, so a wildcard counts only if that `reaches_all`. The caller judges each wait that `is_still`.
    pub(crate) fn is_stuck(
        &mut self,
        reaches_all: bool,
        is_still: &dyn Fn(&OperationEntry) -> bool,
    ) -> bool {
        let below = &mut *self.below;
        let is_still = |entry: &OperationEntry| match entry.phase {
            _ if entry.is_wait() => is_still(entry),
            Phase::Posted => entry.peer != ANY || reaches_all,
            phase => phase != Phase::Stalled,
        };
        // The first spares a busy rank the walk of its operations.
        !below.peers.state.has_activity
            && below.table.in_use().all(is_still)
            && !below.table.state.has_woken()
            && below.state.timer.due == Instant::NEVER
            && !below.peers.is_dialling()
            && below.peers.channel_ids().all(|id| {
                !below.peers.channel(id).is_open()
                    || below.peers.channel(id).stream.is_flushed()
                        && !below.awaits_answer(id)
                        && !below.has_pending(id)
            })
    }

    /// Each one's channel, rank and latest wave.
    fn neighbours(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        let open = self.below.peers.used_channels().zip(0..).skip(1).filter(|(it, _)| it.is_open());
        open.map(|(it, id)| (id, it.peer, self.entries[it.peer as usize].wave.iter().sum()))
    }

    fn follow_waves(&mut self) {
        let (me, State { wave, part, .. }) = (self.below.peers.rank(), &*self.state);
        let highest = self.neighbours().max_by_key(|&(.., heard)| heard);
        let is_first = || self.neighbours().all(|(_, peer, _)| peer > me);
        match highest.filter(|(.., heard)| heard > wave) {
            Some((parent, _, heard)) => self.join_wave(heard, Some(parent)),
            None if *part == Part::Void || *part == Part::None && is_first() => {
                self.join_wave(((wave >> 32) + 1) << 32 | u64::from(me), None);
            }
            None => {}
        }
        if let State { wave, part: Part::Joined { parent }, .. } = *self.state
            && self.neighbours().all(|(.., heard)| heard == wave)
        {
            self.state.part = Part::Answered;
            match parent {
                None => self.on_deadlock(),
                Some(parent) => {
                    _ = self.below.peers.say(parent, Code::Deadlock, &wave.to_le_bytes())
                }
            }
        }
    }

    fn join_wave(&mut self, wave: u64, parent: Option<u32>) {
        (self.state.wave, self.state.part) = (wave, Part::Joined { parent });
        self.below.peers.tell(Code::Deadlock, &wave.to_le_bytes(), parent);
    }

    fn on_deadlock(&mut self) {
        if core::mem::replace(&mut self.state.part, Part::Deadlocked) != Part::Deadlocked {
            self.below.peers.tell(Code::Deadlock, &[], None);
        }
    }
}
