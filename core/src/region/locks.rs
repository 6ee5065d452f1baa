//! Both ends of a lock, which many may share or one may hold alone.
//!
//! Rank `lock mod N` keeps it, and serves those that wait in turn round the ranks. So nobody gets it
//! twice while another waits, and readers cannot shut out a writer. Taking it costs a round trip, and
//! giving it back one message. A lock whose holder is lost stays held, and is refused to the others,
//! unless it is a shared memory's and was only shared.

use super::state::{GARBLED, require};
use super::task::{Step, Task};
use super::{Halt, Key, Region, RegionIo};
use crate::wire::one_sided::{Message, Refusal};
use crate::{Cause, Error};

/// Entry `i` has this rank's side of lock `i`, and the claim of rank `i mod N` on the
/// `i / N`th of the locks that are kept here.
#[derive(Clone, Copy, Hash)]
pub struct LockEntry {
    mine: LocalState,
    claim: Claim,
}

impl LockEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        mine: LocalState::Free,
        claim: Claim { stage: LockStage::None, is_exclusive: false, was_last: false },
    };
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum LocalState {
    Free,
    /// It is not wanted if its task is gone.
    Asked {
        is_exclusive: bool,
        is_wanted: bool,
        is_sent: bool,
    },
    Refused(Refusal),
    Held,
    Leaving {
        forfeits: bool,
    },
}

#[derive(Clone, Copy, Hash)]
struct Claim {
    stage: LockStage,
    is_exclusive: bool,
    /// This rank's was the last turn.
    was_last: bool,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum LockStage {
    None,
    Waiting,
    Holding,
    Forfeited,
}

/// The manager's side.
impl Region<'_> {
    fn claim(&mut self, lock: u32, rank: u32) -> &mut Claim {
        &mut self.locks[(lock - self.state.me + rank) as usize].claim
    }

    fn keeps(&self, rank: u32, lock: u32) -> bool {
        lock < self.state.plan.locks && lock % self.size() == rank
    }

    pub(crate) fn on_lock(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        lock: u32,
        is_exclusive: bool,
    ) -> Result<(), Cause> {
        require(
            self.keeps(self.state.me, lock) && self.claim(lock, from).stage == LockStage::None,
        )?;
        let claim = self.claim(lock, from);
        (claim.stage, claim.is_exclusive) = (LockStage::Waiting, is_exclusive);
        self.hand_out(io, lock);
        Ok(())
    }

    pub(crate) fn on_unlock(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        lock: u32,
        forfeits: bool,
    ) -> Result<(), Cause> {
        require(
            self.keeps(self.state.me, lock) && self.claim(lock, from).stage == LockStage::Holding,
        )?;
        self.claim(lock, from).stage =
            if forfeits { LockStage::Forfeited } else { LockStage::None };
        self.hand_out(io, lock);
        Ok(())
    }

    fn hand_out(&mut self, io: &mut dyn RegionIo, lock: u32) {
        let mut last = (0..self.size()).find(|&rank| self.claim(lock, rank).was_last);
        for rank in self.in_turn(last.map_or(0, |last| last + 1)) {
            if self.claim(lock, rank).stage != LockStage::Waiting {
                continue;
            }
            let Some(verdict) = self.verdict(io, lock, rank) else { return };
            let stage = match self.tell(io, rank, Message::Locked { lock, refusal: verdict.err() })
            {
                Ok(false) => return,
                Ok(true) if verdict.is_ok() => LockStage::Holding,
                _ => LockStage::None,
            };
            if let Some(last) = last.replace(rank) {
                self.claim(lock, last).was_last = false;
            }
            let claim = self.claim(lock, rank);
            (claim.stage, claim.was_last) = (stage, true);
        }
    }

    /// Whether `waiter` can have the lock, unless it must wait to know.
    fn verdict(
        &mut self,
        io: &dyn RegionIo,
        lock: u32,
        waiter: u32,
    ) -> Option<Result<(), Refusal>> {
        let (wants_it_alone, mut is_free) = (self.claim(lock, waiter).is_exclusive, true);
        let mut verdict = self.check(io, waiter);
        for rank in 0..self.size() {
            let Claim { stage, is_exclusive, .. } = *self.claim(lock, rank);
            match stage {
                _ if !is_exclusive && !wants_it_alone => {}
                LockStage::Holding if !is_exclusive && self.state.plan.mode.is_some() => {
                    is_free &= self.check(io, rank).is_err()
                }
                LockStage::Holding => {
                    (verdict, is_free) = (verdict.and(self.check(io, rank)), false)
                }
                LockStage::Forfeited => {
                    verdict = Err(Refusal::Forfeited { rank: self.member(rank).rank })
                }
                LockStage::None | LockStage::Waiting => {}
            }
        }
        (is_free || verdict.is_err()).then_some(verdict)
    }

    pub(crate) fn retry_locks(&mut self, io: &mut dyn RegionIo) {
        for lock in 0..self.state.plan.locks {
            self.write_to_manager(io, lock);
            if self.keeps(self.state.me, lock) {
                self.hand_out(io, lock);
            }
        }
    }
}

/// The holder's side.
impl Region<'_> {
    fn mine(&mut self, lock: u32) -> &mut LocalState {
        &mut self.locks[lock as usize].mine
    }

    pub(crate) fn take_lock(
        &mut self,
        io: &mut dyn RegionIo,
        task: &mut Task,
        lock: u32,
        is_exclusive: bool,
    ) -> Step {
        match self.mine(lock) {
            _ if task.has_claim => {}
            LocalState::Held
            | LocalState::Refused(_)
            | LocalState::Asked { is_wanted: true, .. } => {
                return Err(
                    Error::Usage("this rank already holds that lock, or waits for it").into()
                );
            }
            mine @ LocalState::Free => {
                (*mine, task.has_claim) =
                    (LocalState::Asked { is_exclusive, is_wanted: true, is_sent: false }, true);
                self.write_to_manager(io, lock);
            }
            // A request that was given up keeps its turn for whoever asks the same.
            LocalState::Asked { is_exclusive: was, is_wanted, .. } if *was == is_exclusive => {
                (*is_wanted, task.has_claim) = (true, true)
            }
            LocalState::Asked { .. } | LocalState::Leaving { .. } => {}
        }
        match *self.mine(lock) {
            LocalState::Held => Ok(()),
            LocalState::Refused(refusal) => Err(refusal.into()),
            _ => {
                self.check(io, lock % self.size())?;
                Err(Halt::Wait(Key::Lock(lock)))
            }
        }
    }

    pub(crate) fn on_locked(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        lock: u32,
        refusal: Option<Refusal>,
    ) -> Result<(), Cause> {
        require(self.keeps(from, lock))?;
        let LocalState::Asked { is_wanted, is_sent: true, .. } = *self.mine(lock) else {
            return Err(GARBLED);
        };
        if let Some(Refusal::Lost { rank, .. }) = refusal {
            self.unmap(rank);
        }
        *self.mine(lock) = refusal.map_or(LocalState::Held, LocalState::Refused);
        if !is_wanted {
            self.leave(io, lock, false);
        }
        io.wake(Key::Lock(lock));
        Ok(())
    }

    pub(crate) fn holds(&self, lock: u32) -> bool {
        self.locks[lock as usize].mine == LocalState::Held
    }

    /// Gives up the lock, or the request for it.
    pub(crate) fn leave(&mut self, io: &mut dyn RegionIo, lock: u32, forfeits: bool) {
        match self.mine(lock) {
            LocalState::Asked { is_wanted, .. } => *is_wanted = false,
            mine @ LocalState::Refused(_) => *mine = LocalState::Free,
            mine @ LocalState::Held => *mine = LocalState::Leaving { forfeits },
            LocalState::Free | LocalState::Leaving { .. } => {}
        }
        self.write_to_manager(io, lock);
    }

    /// The program can no longer unlock anything.
    pub(crate) fn forfeit_locks(&mut self, io: &mut dyn RegionIo) {
        (0..self.state.plan.locks).for_each(|lock| self.leave(io, lock, true));
    }

    /// Sends what is due. What finds no room is left to a retry, which wakes whoever waits for it.
    fn write_to_manager(&mut self, io: &mut dyn RegionIo, lock: u32) {
        let (manager, mine) = (lock % self.size(), *self.mine(lock));
        *self.mine(lock) = match mine {
            LocalState::Asked { is_exclusive, is_wanted, is_sent: false } => {
                match self.tell(io, manager, Message::Lock { lock, is_exclusive }) {
                    Ok(is_sent) => LocalState::Asked { is_exclusive, is_wanted, is_sent },
                    Err(refusal) if is_wanted => LocalState::Refused(refusal),
                    Err(_) => LocalState::Free,
                }
            }
            LocalState::Leaving { forfeits }
                if self.tell(io, manager, Message::Unlock { lock, forfeits }) != Ok(false) =>
            {
                LocalState::Free
            }
            _ => mine,
        };
    }
}
