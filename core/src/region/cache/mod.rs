//! A rank's copies of pages: getting them, giving them up, and sending its changes home.
//!
//! Page `p` can only be in frame `p mod frames`. A copy that was only read makes way in silence. The
//! rank has one *fault* under way at a time, which belongs to no task: a task looks whether its page
//! is there, starts a fault if it can, and looks again when woken. So a task may be dropped at any time.
//!
//! With many writers, the first write to a copy makes a *twin* of it. To *publish* is to send home
//! what differs from the twin, and to have the home recall the other copies. One of those that has a
//! twin itself is only marked stale, and goes when it is published in its turn.
//!
//! Publishing costs one or two round trips for each changed page. But it needs no vector clocks or lists of write
//! notices, which would grow.

mod fault;
mod recall;

use core::ops::Range;
use core::time::Duration;

pub(crate) use self::recall::Recall;
use super::state::WaitQueue;
use super::tables::Mapping;
use super::task::{Step, Task};
use super::{Halt, Key, Mode, Region, RegionIo};
use crate::Instant;
use crate::wire::one_sided::{Refusal, Want};

/// How long a page that has just come is kept for its task, or else rivals could pass it to and fro
/// with none of them ever using it. It ends as soon as the task has run.
const HOLD: Duration = Duration::from_millis(20);
/// The same after a page fault, whose instruction runs again unseen.
const LINGER: Duration = Duration::from_micros(20);

/// What the program may do with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub enum Access {
    None,
    Read,
    Write,
}

/// Room for one cached page, without its bytes.
#[derive(Clone, Copy, Hash)]
pub struct FrameEntry {
    pub(crate) page: u32,
    pub(crate) access: Access,
    has_twin: bool,
    is_stale: bool,
    /// If it is among the changed frames: the next of those.
    next: Option<u32>,
    /// Its bytes are on their way home, and must stay as they are.
    is_busy: bool,
    /// See [`HOLD`].
    held_for: Access,
    held_until: Instant,
}

impl FrameEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        page: 0,
        access: Access::None,
        has_twin: false,
        is_stale: false,
        next: None,
        is_busy: false,
        held_for: Access::None,
        held_until: Instant::ZERO,
    };

    fn allows(&self, page: u32, need: Access) -> bool {
        self.page == page && self.access >= need
    }
}

/// The bytes of the frames.
pub(crate) enum Frames<'a> {
    Plain { bytes: &'a mut [u8], page: usize },
    Mapped(&'a mut dyn Mapping),
}

/// See [`Mapping`] for what each allows.
impl Frames<'_> {
    pub(crate) fn read(&self, (index, at): FrameOffset, into: &mut [u8]) {
        match self {
            Self::Plain { .. } => into.copy_from_slice(&self.frozen(index)[at..][..into.len()]),
            Self::Mapped(mapping) => mapping.read(index, at, into),
        }
    }

    pub(crate) fn write(&mut self, (index, at): FrameOffset, from: &[u8]) {
        match self {
            Self::Plain { .. } => self.vacant(index)[at..][..from.len()].copy_from_slice(from),
            Self::Mapped(mapping) => mapping.write(index, at, from),
        }
    }

    fn frozen(&self, index: usize) -> &[u8] {
        match self {
            Self::Plain { bytes, page } => &bytes[index * *page..][..*page],
            Self::Mapped(mapping) => mapping.frozen(index),
        }
    }

    fn vacant(&mut self, index: usize) -> &mut [u8] {
        match self {
            Self::Plain { bytes, page } => &mut bytes[index * *page..][..*page],
            Self::Mapped(mapping) => mapping.vacant(index),
        }
    }
}

/// A frame, and a byte of it.
type FrameOffset = (usize, usize);

#[derive(Clone, Copy, Hash)]
pub(crate) struct CacheState {
    fault: Option<Fault>,
    /// The latest page that could not be had, and why.
    failure: Option<(u32, Refusal)>,
    /// Why some changes have not reached their home, until a task that publishes has been told.
    unpublished: Option<Refusal>,
    /// The frames that have had a twin since they were last taken from here: how many, the oldest
    /// and the newest.
    changed: u32,
    ends: [u32; 2],
    /// Something waits for a frame that is held.
    is_contended: bool,
    /// A page fault waits for the end of the fault that is under way.
    is_awaited: bool,
    pub(crate) wait_queue: WaitQueue,
}

impl CacheState {
    pub(crate) const NEW: Self = Self {
        fault: None,
        failure: None,
        unpublished: None,
        changed: 0,
        ends: [0; 2],
        is_contended: false,
        is_awaited: false,
        wait_queue: WaitQueue::EMPTY,
    };

    pub(crate) fn is_idle(&self) -> bool {
        self.fault.is_none()
    }
}

#[derive(Clone, Copy, Hash)]
struct Fault {
    page: u32,
    want: Want,
    /// What its task will do with the page, if anything.
    need: Access,
    stage: FaultStage,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum FaultStage {
    /// The changes before byte `at` have gone.
    Diffing {
        at: u32,
    },
    Due,
    Asked,
}

impl Region<'_> {
    fn frame_of(&self, page: u32) -> usize {
        page as usize % self.frames.len()
    }

    fn allow(&mut self, index: usize, access: Access) {
        if core::mem::replace(&mut self.frames[index].access, access) != access
            && let Frames::Mapped(mapping) = &mut self.cache
        {
            mapping.protect(index, access);
        }
    }

    /// Does `action` to each page's part of the `len` bytes at `offset`, with that part's place among them.
    pub(crate) fn visit(
        &mut self,
        io: &mut dyn RegionIo,
        (task, need): (&mut Task, Access),
        (offset, len): (u64, usize),
        action: &mut dyn FnMut(&mut Frames<'_>, FrameOffset, Range<usize>),
    ) -> Step {
        let unit = self.state.plan.unit;
        while task.done < len {
            task.yield_if_due()?;
            let at = offset as usize + task.done;
            let index = self.obtain(io, task, (at / unit) as u32, need)?;
            let count = (unit - at % unit).min(len - task.done);
            action(&mut self.cache, (index, at % unit), task.done..task.done + count);
            task.done += count;
            self.let_go(io, index, need, Instant::ZERO);
        }
        Ok(())
    }

    /// After a page fault, whose cause is not known: if the page can be read, it was a write.
    pub(crate) fn touch(&mut self, io: &mut dyn RegionIo, task: &mut Task, page: u32) -> Step {
        if task.done == 0 {
            task.done = 1 + usize::from(self.frames[self.frame_of(page)].access == Access::Read);
        }
        let need = if task.done == 2 { Access::Write } else { Access::Read };
        let (index, until) = (self.obtain(io, task, page, need)?, io.now() + LINGER);
        self.let_go(io, index, need, until);
        Ok(())
    }

    /// The frame, once it has the page and allows what is needed.
    fn obtain(
        &mut self,
        io: &mut dyn RegionIo,
        task: &mut Task,
        page: u32,
        need: Access,
    ) -> Step<usize> {
        let (index, plan) = (self.frame_of(page), self.state.plan);
        loop {
            let frame = self.frames[index];
            if frame.allows(page, need) {
                return Ok(index);
            }
            if plan.has_twins() && frame.allows(page, Access::Read) && !frame.is_busy {
                self.make_twin(index);
                continue;
            }
            if let Some((_, refusal)) = self.state.cache.failure.filter(|failed| failed.0 == page) {
                return Err(refusal.into());
            }
            self.await_cache(task)?;
            let must_wait = frame.is_busy || frame.page != page && self.is_held(io, index);
            if must_wait || frame.access == Access::Write {
                // Or else another task could fill the frame again.
                task.keep_turn(self, Key::Cache);
            }
            if must_wait {
                return Err(Halt::Wait(Key::Later));
            } else if frame.has_twin {
                self.frames[index].is_stale = true;
                self.publish_frame(io, index)?;
            } else if frame.access == Access::Write {
                self.fault(io, frame.page, Want::Nothing, Access::None)?;
            } else {
                if frame.page != page {
                    self.allow(index, Access::None);
                    self.frames[index] = FrameEntry { page, next: frame.next, ..FrameEntry::EMPTY };
                }
                let want = match (plan.mode, need) {
                    (Some(Mode::Migrating), _) | (Some(Mode::OneWriter), Access::Write) => {
                        Want::Write
                    }
                    _ => Want::Read,
                };
                self.state.counters.faults += 1;
                task.use_turn(self, Key::Cache);
                self.fault(io, page, want, need)?;
            }
        }
    }

    fn await_cache(&mut self, task: &Task) -> Step {
        let cache = &mut self.state.cache;
        if !task.jumps_lines() {
            return task.await_turn(self, Key::Cache);
        }
        cache.is_awaited |= !cache.is_idle();
        if cache.is_idle() { Ok(()) } else { Err(Halt::Wait(Key::Later)) }
    }

    fn make_twin(&mut self, index: usize) {
        let unit = self.state.plan.unit;
        self.twins[index * unit..][..unit].copy_from_slice(self.cache.frozen(index));
        self.frames[index].has_twin = true;
        self.allow(index, Access::Write);
        if self.frames[index].next.is_none() {
            let CacheState { changed, ends: [oldest, newest], .. } = &mut self.state.cache;
            match *changed {
                0 => *oldest = index as u32,
                _ => self.frames[*newest as usize].next = Some(index as u32),
            }
            (self.frames[index].next, *newest, *changed) = (Some(0), index as u32, *changed + 1);
        }
    }

    /// Waits until every write so far has reached its home, and no other rank has a copy without it.
    /// That also drops the stale copies here.
    pub(crate) fn publish(&mut self, io: &mut dyn RegionIo, task: &mut Task) -> Step {
        if !self.state.plan.has_twins() {
            return Ok(());
        }
        // One more than the frames that it has yet to look at. Other tasks may go on changing some.
        if task.done == 0 {
            task.done = 1 + self.state.cache.changed as usize;
        }
        loop {
            self.await_cache(task)?;
            self.state.cache.unpublished.take().map_or(Ok(()), Err)?;
            let CacheState { changed, ends: [oldest, _], .. } = &mut self.state.cache;
            if task.done == 1 || *changed == 0 {
                return Ok(());
            }
            let index = *oldest as usize;
            *oldest = self.frames[index].next.take().unwrap_or(0);
            (task.done, *changed) = (task.done - 1, *changed - 1);
            if self.frames[index].has_twin {
                task.use_turn(self, Key::Cache);
                self.publish_frame(io, index)?;
            }
        }
    }

    fn publish_frame(&mut self, io: &mut dyn RegionIo, index: usize) -> Step {
        self.allow(index, Access::Read);
        self.frames[index].is_busy = true;
        self.fault(io, self.frames[index].page, Want::Publish, Access::None)
    }

    /// Starts a fault, and waits unless it is over at once.
    fn fault(&mut self, io: &mut dyn RegionIo, page: u32, want: Want, need: Access) -> Step {
        let stage =
            if want == Want::Publish { FaultStage::Diffing { at: 0 } } else { FaultStage::Due };
        self.state.cache.fault = Some(Fault { page, want, need, stage });
        self.advance_fault(io);
        if self.state.cache.is_idle() { Ok(()) } else { Err(Halt::Wait(Key::Grant)) }
    }

    /// A home strikes a lost rank off its list of readers. So a rank that has lost a home drops what it could only read.
    pub(crate) fn forget_pages_of(&mut self, home: u32) {
        for index in 0..self.frames.len() {
            let FrameEntry { page, access, .. } = self.frames[index];
            if access == Access::Read && self.is_home(home, page) {
                self.allow(index, Access::None);
            }
        }
    }

    fn is_held(&mut self, io: &mut dyn RegionIo, index: usize) -> bool {
        let until = self.frames[index].held_until;
        let is_held = until != Instant::ZERO && io.now() < until;
        if is_held {
            self.state.cache.is_contended = true;
            io.retry_at(until);
        }
        is_held
    }

    /// The frame has been used as `need` says. If it was held for that, it is now only `until` then.
    fn let_go(&mut self, io: &mut dyn RegionIo, index: usize, need: Access, until: Instant) {
        let frame = &mut self.frames[index];
        if frame.held_for == Access::None || need < frame.held_for {
            return;
        }
        (frame.held_for, frame.held_until) = (Access::None, until);
        if core::mem::take(&mut self.state.cache.is_contended) {
            (0..self.size()).for_each(|requester| self.handle_recall(io, requester));
            io.wake(Key::Later);
        }
    }
}
