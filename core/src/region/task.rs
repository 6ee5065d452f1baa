//! What a program has asked of a region, as steps that may have to wait.
//!
//! A task borrows nothing: its buffers are lent to each step.

use super::tables::Access;
use super::{Key, Region, RegionIo};
use crate::wire::one_sided::{Refusal, Update};
use crate::{Error, Rank};

/// After moving this many bytes in one step, a task lets the engine see to other things.
pub(crate) const STEP_BYTES: usize = 1 << 20;

/// Why a step ends early.
pub(crate) enum Halt {
    Wait(Key),
    Fail(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Fail(refusal.into())
    }
}

pub(crate) type Step<T = ()> = Result<T, Halt>;

/// Places are counted in elements.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Goal {
    Put {
        target: Rank,
        at: usize,
        update: Update,
    },
    Get {
        target: Rank,
        at: usize,
    },
    Fetch {
        target: Rank,
        at: usize,
        update: Update,
    },
    Flush {
        target: Rank,
    },
    /// Flush all of a window, or publish all of a shared memory.
    Settle,
    /// The same, for the last time.
    Close,
    /// Learn whether all have dropped it.
    Release,
    Lock {
        lock: u32,
        is_exclusive: bool,
    },
    Unlock {
        lock: u32,
    },
    Read {
        at: usize,
    },
    Write {
        at: usize,
    },
    Touch {
        page: u32,
    },
}

#[derive(Clone, Copy, Hash)]
// With the goal last, the rest is written in place. A copy of a goal's unused bytes with it would stall the processor.
#[repr(C)]
pub(crate) struct Task {
    /// How far it has got: mostly in bytes.
    pub(crate) done: usize,
    /// Where that was when this step began.
    began: usize,
    /// The target, and the end of the answer that it waits for.
    pub(crate) question: Option<[u32; 2]>,
    /// The bytes that it has asked for.
    pub(crate) asked: usize,
    /// The wait queue in which it waits, or whose turn it has.
    wait_queue: Option<Key>,
    /// Within a step: the wait queue whose turn it will keep, if it has to wait for something else.
    keeps: Option<Key>,
    /// The request for its lock is this task's.
    pub(crate) has_claim: bool,
    /// It is to let others have a turn first.
    pub(crate) must_pause: bool,
    pub(crate) goal: Goal,
}

impl Task {
    pub(crate) fn new(goal: Goal) -> Self {
        Self {
            goal,
            done: 0,
            began: 0,
            has_claim: false,
            question: None,
            asked: 0,
            must_pause: false,
            wait_queue: None,
            keeps: None,
        }
    }

    /// Goes as far as it can. After it has failed, it must be [abandoned](Self::abandon).
    pub(crate) fn step(
        &mut self,
        region: &mut Region<'_>,
        io: &mut dyn RegionIo,
        buffers: (&[u8], &mut [u8]),
    ) -> Step {
        self.began = self.done;
        let outcome = self.advance_step(region, io, buffers);
        let wait_queue = match outcome {
            Err(Halt::Wait(key)) if key.is_queue() => {
                region.wait_queue(key).1.may_have_waiters = true;
                Some(key)
            }
            Err(Halt::Wait(_)) => self.keeps,
            _ => None,
        };
        self.move_to(wait_queue, region, io);
        outcome
    }

    fn advance_step(
        &mut self,
        region: &mut Region<'_>,
        io: &mut dyn RegionIo,
        (input, output): (&[u8], &mut [u8]),
    ) -> Step {
        match self.goal {
            Goal::Put { target, at, update } => {
                let offset = region.locate(Some(target), at, input.len())?;
                region.put(io, (self, target.0), (offset, update), input)
            }
            Goal::Get { target, at } => {
                let offset = region.locate(Some(target), at, output.len())?;
                region.get(io, (self, target.0), offset, output)
            }
            Goal::Fetch { target, at, update } => {
                let offset = region.locate(Some(target), at, output.len())?;
                region.fetch(io, (self, target.0), (offset, update), (input, output))
            }
            Goal::Flush { target } => {
                region.check_rank(target)?;
                region.flush(io, self, [target.0, 1])
            }
            Goal::Settle if region.state.plan.mode.is_some() => region.publish(io, self),
            Goal::Settle => region.flush(io, self, [0, region.size()]),
            Goal::Close => {
                if region.state.plan.mode.is_none()
                    && (0..region.size()).any(|lock| region.holds(lock))
                {
                    return Err(Error::Usage("this rank closes a window while it holds one of its locks: unlock that first").into());
                }
                region.forfeit_locks(io);
                self.goal = Goal::Settle;
                self.advance_step(region, io, (input, output))
            }
            Goal::Release => region.release(io, self),
            Goal::Lock { lock, is_exclusive } => {
                region.check_lock(lock)?;
                region.take_lock(io, self, lock, is_exclusive)?;
                region.publish(io, self)?;
                self.has_claim = false;
                Ok(())
            }
            Goal::Unlock { lock } => {
                region.check_lock(lock)?;
                if !region.holds(lock) {
                    return Err(
                        Error::Usage("this rank does not hold the lock that it unlocks").into()
                    );
                }
                match region.state.plan.mode {
                    None => region.flush(io, self, [lock, 1])?,
                    Some(_) => region.publish(io, self)?,
                }
                region.leave(io, lock, false);
                Ok(())
            }
            Goal::Read { at } => {
                let place = (region.locate(None, at, output.len())?, output.len());
                region.visit(io, (self, Access::Read), place, &mut |frames, spot, part| {
                    frames.read(spot, &mut output[part])
                })
            }
            Goal::Write { at } => {
                let place = (region.locate(None, at, input.len())?, input.len());
                region.visit(io, (self, Access::Write), place, &mut |frames, spot, part| {
                    frames.write(spot, &input[part])
                })
            }
            Goal::Touch { page } => region.touch(io, self, page),
        }
    }

    /// It will take no more steps.
    pub(crate) fn abandon(&mut self, region: &mut Region<'_>, io: &mut dyn RegionIo) {
        if let (Goal::Lock { lock, .. }, true) = (self.goal, self.has_claim) {
            region.leave(io, lock, false);
        }
        region.drop_question(io, self);
        self.has_claim = false;
        self.move_to(None, region, io);
    }

    /// Any turn that it had in another wait queue goes to the next there.
    fn move_to(&mut self, wait_queue: Option<Key>, region: &mut Region<'_>, io: &mut dyn RegionIo) {
        let left = core::mem::replace(&mut self.wait_queue, wait_queue);
        let left = [left, self.keeps.take().filter(|&key| Some(key) != left)];
        left.into_iter()
            .flatten()
            .filter(|&key| Some(key) != wait_queue)
            .for_each(|key| region.pass_on(io, key));
    }

    /// Joins the wait queue for `key`, unless what that is for is free and not kept for another.
    pub(crate) fn await_turn(&self, region: &mut Region<'_>, key: Key) -> Step {
        let (is_idle, wait_queue) = region.wait_queue(key);
        if is_idle
            && (!wait_queue.is_reserved || [self.wait_queue, self.keeps].contains(&Some(key)))
        {
            return Ok(());
        }
        Err(Halt::Wait(key))
    }

    /// It has the turn, and must wait for something else before it can use it.
    pub(crate) fn keep_turn(&mut self, region: &mut Region<'_>, key: Key) {
        (self.keeps, region.wait_queue(key).1.is_reserved) = (Some(key), true);
    }

    pub(crate) fn use_turn(&mut self, region: &mut Region<'_>, key: Key) {
        (self.keeps, region.wait_queue(key).1.is_reserved) = (None, false);
    }

    /// A page fault stops its whole thread, and with it perhaps the tasks that are ahead in a wait queue.
    pub(crate) fn jumps_lines(&self) -> bool {
        matches!(self.goal, Goal::Touch { .. })
    }

    pub(crate) fn yield_if_due(&self) -> Step {
        if self.done - self.began < STEP_BYTES { Ok(()) } else { Err(Halt::Wait(Key::Pause)) }
    }
}

/// Checking a task's arguments.
impl Region<'_> {
    fn check_rank(&self, rank: Rank) -> Result<(), Error> {
        if rank.0 < self.size() {
            Ok(())
        } else {
            Err(Error::NoSuchRank { rank, size: self.size() })
        }
    }

    fn check_lock(&self, lock: u32) -> Result<(), Error> {
        match self.state.plan {
            plan if lock < plan.locks => Ok(()),
            plan if plan.mode.is_none() => self.check_rank(Rank(lock)),
            plan => Err(Error::NoSuchLock { lock, locks: plan.locks }),
        }
    }

    /// The byte at which element `at` lies in the window of `target`, or in the shared memory, if
    /// `bytes` fit there.
    fn locate(&self, target: Option<Rank>, at: usize, bytes: usize) -> Result<u64, Error> {
        target.map_or(Ok(()), |target| self.check_rank(target))?;
        let (plan, member) = (&self.state.plan, target.map(|target| &self.members[target.index()]));
        let (at, count) = (at as u64, (bytes / plan.width) as u64);
        let len = member.map_or(plan.len as u64, |member| member.len);
        let offset = at.checked_mul(plan.width as u64).filter(|_| at <= len && count <= len - at);
        offset.ok_or(Error::OutOfBounds { rank: member.map(|member| member.rank), at, count, len })
    }
}
