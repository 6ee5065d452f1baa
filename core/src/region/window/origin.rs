//! The origin's end. A task that finds the batch full waits in line for the next.

use super::target::{GET_RECORD, HEAD};
use crate::Cause;
use crate::region::state::{WaitQueue, part, require};
use crate::region::task::{Step, Task};
use crate::region::{Halt, Key, Region, RegionIo};
use crate::wire::one_sided::{Message, Refusal, Update};

/// The batch of questions for one target. Places count the bytes of its answers, and 1 for an answer that has none.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Asking {
    asked: u32,
    answered: u32,
    /// What its records take of the target's queue.
    queued: u32,
    /// The tasks that have yet to take an answer.
    claims: u32,
    /// The end of the answer that confirms the puts before it; and whether there have been more since.
    confirmation: u32,
    has_puts: bool,
    is_full: bool,
    pub(crate) wait_queue: WaitQueue,
}

impl Asking {
    pub(crate) const NEW: Self = Self {
        asked: 0,
        answered: 0,
        queued: 0,
        claims: 0,
        confirmation: 0,
        has_puts: false,
        is_full: false,
        wait_queue: WaitQueue::EMPTY,
    };

    pub(crate) fn is_open(&self) -> bool {
        !self.is_full
    }

    /// Begins the next batch, if this one is over.
    fn renew(&mut self) {
        if self.claims == 0 && self.answered == self.asked {
            *self = Self { has_puts: self.has_puts, wait_queue: self.wait_queue, ..Self::NEW };
        }
    }
}

impl Region<'_> {
    fn answers(&mut self, from: u32) -> &mut [u8] {
        let unit = self.state.plan.unit;
        &mut self.side[from as usize * unit..][..unit]
    }

    pub(crate) fn on_answer(&mut self, from: u32, piece: &[u8]) -> Result<(), Cause> {
        let Asking { asked, answered, .. } = self.member(from).asking;
        require(answered < asked)?;
        part(&mut self.answers(from)[..asked as usize], answered.into(), piece.len())?
            .copy_from_slice(piece);
        self.member(from).asking.answered += piece.len().max(1) as u32;
        Ok(())
    }

    /// Tasks are woken together, when no answer is left to come.
    pub(crate) fn after_answer(&mut self, io: &mut dyn RegionIo, from: u32) {
        let Asking { asked, answered, .. } = self.member(from).asking;
        if answered == asked {
            io.wake(Key::Answer(from));
            self.renew(io, from);
        }
    }

    fn renew(&mut self, io: &mut dyn RegionIo, target: u32) {
        let asking = &mut self.member(target).asking;
        let was_full = asking.is_full;
        asking.renew();
        if was_full && !asking.is_full {
            self.pass_on(io, Key::Turn(target));
        }
    }

    /// Sends a message for the target's window, when it is this task's turn.
    fn send_in_turn(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        (message, payload): (Message, &[u8]),
    ) -> Step {
        self.check(io, target)?;
        task.await_turn(self, Key::Turn(target))?;
        if self.state.send(io, &self.members[target as usize], message, payload)? {
            return Ok(());
        }
        task.keep_turn(self, Key::Turn(target));
        Err(Halt::Wait(Key::Later))
    }

    /// Sends a question whose answer has `len` bytes, and gives the end of that.
    fn ask(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        question: (Message, &[u8]),
        len: usize,
    ) -> Step<u32> {
        let record =
            if matches!(question.0, Message::Get { .. }) { GET_RECORD } else { HEAD + len };
        let (unit, queue, asking) =
            (self.state.plan.unit, self.state.queue, &mut self.member(target).asking);
        let (end, queued) = (asking.asked as usize + len.max(1), asking.queued as usize + record);
        asking.is_full |= end > unit || queued > queue;
        self.send_in_turn(io, (task, target), question)?;
        let asking = &mut self.member(target).asking;
        (asking.asked, asking.queued) = (end as u32, queued as u32);
        if core::mem::take(&mut asking.has_puts) {
            asking.confirmation = asking.asked;
        }
        task.use_turn(self, Key::Turn(target));
        Ok(end as u32)
    }

    /// The batch is to last until the task has seen the answer that has this `end`.
    fn claim_answer(&mut self, task: &mut Task, target: u32, end: u32) {
        task.question = Some([target, end]);
        self.member(target).asking.claims += 1;
    }

    /// Moves the answer that the task has claimed to `into`, which is as long.
    fn take_answer(&mut self, io: &mut dyn RegionIo, task: &mut Task, into: &mut [u8]) -> Step {
        let Some([target, end]) = task.question else { return Ok(()) };
        if self.member(target).asking.answered < end {
            self.check(io, target)?;
            return Err(Halt::Wait(Key::Answer(target)));
        }
        into.copy_from_slice(&self.answers(target)[end as usize - into.len()..][..into.len()]);
        self.drop_question(io, task);
        Ok(())
    }

    pub(crate) fn drop_question(&mut self, io: &mut dyn RegionIo, task: &mut Task) {
        if let Some([target, _]) = task.question.take() {
            self.member(target).asking.claims -= 1;
            self.renew(io, target);
        }
    }

    /// Asks unless the task has, and takes the answer.
    fn exchange(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        question: (Message, &[u8]),
        into: &mut [u8],
    ) -> Step {
        if task.question.is_none() {
            let end = self.ask(io, (task, target), question, into.len())?;
            self.claim_answer(task, target, end);
            task.asked = task.done + into.len();
        }
        self.take_answer(io, task, into)
    }

    /// What has gone wrong with an access that needed no message.
    fn failure(&self, cause: Cause) -> Refusal {
        Refusal::Lost { rank: self.members[self.state.me as usize].rank, cause }
    }

    pub(crate) fn put(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        (offset, update): (u64, Update),
        data: &[u8],
    ) -> Step {
        self.approach(io, target)?;
        let most = self.state.plan.whole(self.state.chunk, update);
        for piece in data[task.done..].chunks(most - most % usize::from(self.state.plan.grain)) {
            task.yield_if_due()?;
            let offset = offset + task.done as u64;
            if let Some(outcome) = self.update_directly((target, offset), update, piece, &mut []) {
                outcome.map_err(|cause| self.failure(cause))?;
            } else {
                self.send_in_turn(io, (task, target), (Message::Put { offset, update }, piece))?;
                self.member(target).asking.has_puts = true;
            }
            task.done += piece.len();
        }
        Ok(())
    }

    pub(crate) fn get(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        offset: u64,
        into: &mut [u8],
    ) -> Step {
        self.approach(io, target)?;
        for piece in
            into[task.done..].chunks_mut(self.state.plan.whole(self.state.plan.unit, Update::PUT))
        {
            task.yield_if_due()?;
            let (offset, len) = (offset + task.done as u64, piece.len());
            match self.read_directly(target, offset, piece) {
                Some(outcome) => outcome.map_err(|cause| self.failure(cause))?,
                None => self.exchange(
                    io,
                    (task, target),
                    (Message::Get { offset, len: len as u32 }, &[]),
                    piece,
                )?,
            }
            task.done += len;
        }
        Ok(())
    }

    pub(crate) fn fetch(
        &mut self,
        io: &mut dyn RegionIo,
        (task, target): (&mut Task, u32),
        (offset, update): (u64, Update),
        (operands, into): (&[u8], &mut [u8]),
    ) -> Step {
        self.approach(io, target)?;
        let most = self.state.chunk.min(self.state.plan.unit).min(self.state.queue - HEAD);
        for piece in into[task.done..].chunks_mut(self.state.plan.whole(most, update)) {
            task.yield_if_due()?;
            let (offset, len) = (offset + task.done as u64, piece.len());
            let operands = if update.operator == Update::COMPARE {
                operands
            } else {
                &operands[task.done..][..len]
            };
            match self.update_directly((target, offset), update, operands, piece) {
                Some(outcome) => outcome.map_err(|cause| self.failure(cause))?,
                None => self.exchange(
                    io,
                    (task, target),
                    (Message::Fetch { offset, update }, operands),
                    piece,
                )?,
            }
            task.done += len;
        }
        Ok(())
    }

    /// Waits until the puts to `count` members, from `first` on, have taken effect. It asks all before
    /// it waits for any.
    pub(crate) fn flush(
        &mut self,
        io: &mut dyn RegionIo,
        task: &mut Task,
        [first, count]: [u32; 2],
    ) -> Step {
        #[cfg(feature = "std")]
        core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        while task.done < 2 * count as usize {
            let target = first + task.done as u32 % count;
            let Asking { has_puts, confirmation, answered, .. } = self.member(target).asking;
            if task.done >= count as usize {
                if task.question.is_none() && answered < confirmation {
                    self.claim_answer(task, target, confirmation);
                }
                self.take_answer(io, task, &mut [])?;
            } else if has_puts {
                self.ask(io, (task, target), (Message::Get { offset: 0, len: 0 }, &[]), 0)?;
            }
            task.done += 1;
        }
        Ok(())
    }
}
