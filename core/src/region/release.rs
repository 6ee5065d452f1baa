//! Freeing a region that has been dropped. Until every member has dropped it or is lost, others may still need it.
//!
//! Each tells the *manager*, which is the lowest member that it has not lost. That answers whether all have, and if so
//! says it to all. Nobody keeps a verdict that finds no room: a rank that needs the region's place asks again, and for a
//! region that is gone the answer is that it is free.

use core::time::Duration;

use super::task::{Step, Task};
use super::{Halt, Key, Region, RegionIo};
use crate::wire::one_sided::Message;

/// How long a rank waits for a verdict, before it asks again.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Hash)]
pub(crate) struct Release {
    pub(crate) is_dropped: bool,
    /// The manager has yet to be told.
    is_due: bool,
    /// Counts the times that a task has asked, and which of them has been answered.
    round: u32,
    answered: u32,
    /// Its place is to be freed.
    pub(crate) is_over: bool,
}

impl Release {
    pub(crate) const HELD: Self =
        Self { is_dropped: false, is_due: false, round: 0, answered: 0, is_over: false };
}

impl Region<'_> {
    /// The program will not use it again. If it has never opened, others may not know it yet, and are told only when its
    /// place is needed.
    pub(crate) fn give_up(&mut self, io: &mut dyn RegionIo, has_opened: bool) {
        self.forfeit_locks(io);
        (self.state.release.is_dropped, self.state.release.is_due) = (true, has_opened);
        self.advance_release(io, false);
    }

    /// Returns whether a verdict is to come. After a loss, the manager may be another.
    pub(crate) fn advance_release(&mut self, io: &mut dyn RegionIo, is_after_loss: bool) -> bool {
        let Release { is_dropped: true, is_due, round, .. } = self.state.release else {
            return false;
        };
        let (me, is_due) = (self.state.me, is_due || is_after_loss);
        match (0..me).find(|&rank| self.check(io, rank).is_ok()) {
            Some(manager) if is_due => {
                let outcome = self.tell(io, manager, Message::Dropped { manager, round });
                self.state.release.is_due = outcome == Ok(false);
                outcome.is_ok()
            }
            Some(_) => true,
            None => {
                self.conclude(io);
                false
            }
        }
    }

    fn conclude(&mut self, io: &mut dyn RegionIo) {
        let (me, mut others) = (self.state.me, self.in_turn(self.state.me).skip(1));
        if self.state.release.is_dropped
            && others.all(|rank| {
                self.members[rank as usize].has_dropped || self.check(io, rank).is_err()
            })
        {
            for rank in self.in_turn(me).skip(1) {
                let _ = self.tell(io, rank, Message::Verdict { round: 0, is_free: true });
            }
            self.state.release.is_over = true;
        }
    }

    pub(crate) fn on_dropped(&mut self, io: &mut dyn RegionIo, from: u32, round: u32) {
        self.member(from).has_dropped = true;
        self.conclude(io);
        if !self.state.release.is_over && round > 0 {
            let _ = self.tell(io, from, Message::Verdict { round, is_free: false });
        }
    }

    pub(crate) fn on_verdict(&mut self, io: &mut dyn RegionIo, round: u32, is_free: bool) {
        let release = &mut self.state.release;
        release.answered = release.answered.max(round);
        release.is_over |= is_free && release.is_dropped;
        io.wake(Key::Later);
    }

    /// Waits for a fresh verdict, if it has been dropped.
    pub(crate) fn release(&mut self, io: &mut dyn RegionIo, task: &mut Task) -> Step {
        let release = &mut self.state.release;
        if task.done == 0 {
            release.round += 1;
            task.done = release.round as usize;
        }
        release.is_due = release.is_dropped && (release.answered as usize) < task.done;
        if !release.is_due || !self.advance_release(io, false) {
            return Ok(());
        }
        let at = io.now() + PATIENCE;
        io.retry_at(at);
        Err(Halt::Wait(Key::Later))
    }
}
