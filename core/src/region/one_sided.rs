//! Both ends of a put, a get and a fetch.
//!
//! A put has no answer. Notes between two ranks keep their order, so the answer to any later question
//! confirms it. A rank has one question open at each other, whose answer waits in a place of its own
//! until the task is polled. Its other tasks for that target wait in line meanwhile.

use super::plan::LARGEST_FETCH;
use super::state::{GARBLED, Line, part, require};
use super::task::{Step, Task};
use super::{Halt, Key, Post, Region};
use crate::Cause;
use crate::wire::one_sided::{COMPARE, Note, Refusal};

/// The origin's side.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Asking {
    question: Question,
    puts: Puts,
    pub(crate) line: Line,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Question {
    None,
    /// It is not wanted if it was asked only to confirm puts, or if its task is gone.
    Open {
        len: u32,
        got: u32,
        is_wanted: bool,
    },
    Answered {
        len: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Puts {
    Confirmed,
    /// The open question was asked after the last.
    Covered,
    Uncovered,
}

impl Asking {
    pub(crate) const NEW: Self =
        Self { question: Question::None, puts: Puts::Confirmed, line: Line::EMPTY };

    pub(crate) fn is_idle(&self) -> bool {
        self.question == Question::None
    }
}

/// What the target has yet to send.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Answer {
    Window { offset: usize, len: u32 },
    Element([u8; LARGEST_FETCH]),
}

/// The target's side.
impl Region<'_> {
    fn window(&mut self, offset: u64, len: usize) -> Result<&mut [u8], Cause> {
        require(self.state.plan.mode.is_none())?;
        part(self.memory, offset, len)
    }

    pub(crate) fn on_put(&mut self, offset: u64, operator: u8, data: &[u8]) -> Result<(), Cause> {
        let combine = self.state.plan.combine;
        require(combine(operator, self.window(offset, data.len())?, data))
    }

    pub(crate) fn on_get(&mut self, from: u32, offset: u64, len: u32) -> Result<(), Cause> {
        self.window(offset, len as usize)?;
        self.owe(from, Answer::Window { offset: offset as usize, len })
    }

    pub(crate) fn on_fetch(
        &mut self,
        from: u32,
        offset: u64,
        operator: u8,
        operands: &[u8],
    ) -> Result<(), Cause> {
        let before = self.fetch_here(offset, operator, operands)?;
        self.owe(from, Answer::Element(before))
    }

    fn fetch_here(
        &mut self,
        offset: u64,
        operator: u8,
        operands: &[u8],
    ) -> Result<[u8; LARGEST_FETCH], Cause> {
        let (width, mut before) = (self.state.plan.width, [0; LARGEST_FETCH]);
        require(operands.len() == width << u8::from(operator == COMPARE))?;
        let element = self.window(offset, width)?;
        part(&mut before, 0, width)?.copy_from_slice(element);
        match operator {
            COMPARE if *element == operands[..width] => element.copy_from_slice(&operands[width..]),
            COMPARE => {}
            _ => self.on_put(offset, operator, operands)?,
        }
        Ok(before)
    }

    fn owe(&mut self, to: u32, answer: Answer) -> Result<(), Cause> {
        require(self.member(to).answer.replace(answer).is_none())
    }

    pub(crate) fn answer(&mut self, post: &mut dyn Post, to: u32) {
        let (member, plan) = (&mut self.members[to as usize], self.state.plan);
        while let Some(answer) = member.answer {
            let (piece, rest) = match answer {
                Answer::Element(ref bytes) => (&bytes[..plan.width], None),
                Answer::Window { offset, len } => {
                    let piece = plan.whole(self.state.chunk).min(len as usize);
                    let len = len - piece as u32;
                    let rest = (len > 0).then_some(Answer::Window { offset: offset + piece, len });
                    (&self.memory[offset..][..piece], rest)
                }
            };
            member.answer = match self.state.send(post, member, Note::Answer, piece) {
                Ok(false) => return,
                Ok(true) => rest,
                Err(_) => None,
            };
        }
    }
}

/// The origin's side.
impl Region<'_> {
    fn staging(&mut self, from: u32) -> &mut [u8] {
        let unit = self.state.plan.unit;
        &mut self.side[from as usize * unit..][..unit]
    }

    pub(crate) fn on_answer(&mut self, from: u32, piece: &[u8]) -> Result<(), Cause> {
        let Question::Open { len, got, is_wanted } = self.member(from).asking.question else {
            return Err(GARBLED);
        };
        part(&mut self.staging(from)[..len as usize], got.into(), piece.len())?
            .copy_from_slice(piece);
        let (asking, got) = (&mut self.member(from).asking, got + piece.len() as u32);
        asking.question = match is_wanted {
            _ if got < len => Question::Open { len, got, is_wanted },
            true => Question::Answered { len },
            false => Question::None,
        };
        if got == len && asking.puts == Puts::Covered {
            asking.puts = Puts::Confirmed;
        }
        Ok(())
    }

    pub(crate) fn after_answer(&mut self, post: &mut dyn Post, from: u32) {
        match self.member(from).asking.question {
            Question::Answered { .. } => post.wake(Key::Answer(from)),
            _ => self.pass_on(post, Key::Turn(from)),
        }
    }

    /// Sends a note for the target's window, when it is this task's turn.
    fn send_in_turn(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        (note, payload): (Note, &[u8]),
    ) -> Step {
        self.check(post, target)?;
        task.await_turn(self, Key::Turn(target))?;
        if self.state.send(post, &self.members[target as usize], note, payload)? {
            return Ok(());
        }
        task.keep_turn(self, Key::Turn(target));
        Err(Halt::Wait(Key::Later))
    }

    /// Sends a question whose answer has `len` bytes.
    fn ask(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        question: (Note, &[u8]),
        len: u32,
    ) -> Step {
        self.send_in_turn(post, (task, target), question)?;
        let member = self.member(target);
        let puts =
            if member.asking.puts == Puts::Confirmed { Puts::Confirmed } else { Puts::Covered };
        let question = Question::Open { len, got: 0, is_wanted: len > 0 };
        (member.asking.question, member.asking.puts) = (question, puts);
        task.use_turn(self, Key::Turn(target));
        Ok(())
    }

    /// Asks unless the task has, and moves the answer to `into`, which is as long.
    fn exchange(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        question: (Note, &[u8]),
        into: &mut [u8],
    ) -> Step {
        if !task.has_claim {
            self.ask(post, (task, target), question, into.len() as u32)?;
            task.has_claim = true;
        }
        let Question::Answered { len } = self.member(target).asking.question else {
            self.check(post, target)?;
            return Err(Halt::Wait(Key::Answer(target)));
        };
        into.copy_from_slice(&self.staging(target)[..len as usize]);
        self.drop_question(post, task, target);
        Ok(())
    }

    pub(crate) fn drop_question(&mut self, post: &mut dyn Post, task: &mut Task, target: u32) {
        task.has_claim = false;
        match &mut self.member(target).asking.question {
            Question::Open { is_wanted, .. } => *is_wanted = false,
            question => *question = Question::None,
        }
        self.pass_on(post, Key::Turn(target));
    }

    pub(crate) fn put(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        (offset, operator): (u64, u8),
        data: &[u8],
    ) -> Step {
        let most = self.state.plan.whole(self.state.chunk);
        for piece in data[task.done..].chunks(most - most % usize::from(self.state.plan.grain)) {
            task.await_breath()?;
            let offset = offset + task.done as u64;
            if target == self.state.me {
                (self.state.plan.combine)(
                    operator,
                    &mut self.memory[offset as usize..][..piece.len()],
                    piece,
                );
            } else {
                self.send_in_turn(post, (task, target), (Note::Put { offset, operator }, piece))?;
                self.member(target).asking.puts = Puts::Uncovered;
            }
            task.done += piece.len();
        }
        Ok(())
    }

    pub(crate) fn get(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        offset: u64,
        into: &mut [u8],
    ) -> Step {
        for piece in into[task.done..].chunks_mut(self.state.plan.whole(self.state.plan.unit)) {
            task.await_breath()?;
            let (offset, len) = (offset + task.done as u64, piece.len());
            if target == self.state.me {
                piece.copy_from_slice(&self.memory[offset as usize..][..len]);
            } else {
                let note = Note::Get { offset, len: len as u32 };
                self.exchange(post, (task, target), (note, &[]), piece)?;
            }
            task.done += len;
        }
        Ok(())
    }

    pub(crate) fn fetch(
        &mut self,
        post: &mut dyn Post,
        (task, target): (&mut Task, u32),
        (offset, operator): (u64, u8),
        (operands, into): (&[u8], &mut [u8]),
    ) -> Step {
        if target != self.state.me {
            let note = Note::Fetch { offset, operator };
            return self.exchange(post, (task, target), (note, operands), into);
        }
        let rank = self.member(target).rank;
        let before = self.fetch_here(offset, operator, operands);
        into.copy_from_slice(&before.map_err(|cause| Refusal::Lost { rank, cause })?[..into.len()]);
        Ok(())
    }

    /// Waits until the puts to `count` members, from `first` on, have taken effect. It asks all before
    /// it waits for any.
    pub(crate) fn flush(
        &mut self,
        post: &mut dyn Post,
        task: &mut Task,
        [first, count]: [u32; 2],
    ) -> Step {
        while task.done < 2 * count as usize {
            let target = first + task.done as u32 % count;
            let Asking { question, puts, .. } = self.member(target).asking;
            if task.done < count as usize {
                if puts == Puts::Uncovered {
                    self.ask(post, (task, target), (Note::Get { offset: 0, len: 0 }, &[]), 0)?;
                }
            } else if puts != Puts::Confirmed && matches!(question, Question::Open { .. }) {
                self.check(post, target)?;
                return Err(Halt::Wait(Key::Turn(target)));
            }
            task.done += 1;
        }
        Ok(())
    }
}
