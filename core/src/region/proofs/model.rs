//! Real regions and tasks, on a network in which each step is a choice.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::quality::FixedState;

use crate::region::tables::{Access, FixedRegions, RegionEntry, Regions};
use crate::region::task::Goal;
use crate::region::{Counters, Halt, Key, Mode, Plan, Region, RegionIo, Report, Task};
use crate::vocabulary::Context;
use crate::wire::one_sided::{Header, Message, Name, Refusal, Update};
use crate::{Cause, Error, Instant, Operator, Rank, Sum};

pub(crate) const PAGE: usize = 16;
const PAGES: usize = 2;
const MOST: usize = 4;

/// Places are bytes of the shared memory, or of rank 0's window.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Op {
    Read(usize),
    Write(usize, u8),
    /// Writes one more than the thread has last read.
    WriteMore(usize),
    /// A read whose value counts for the outcome.
    Observe(usize),
    FetchAndAdd(usize),
    Lock(u32),
    LockShared(u32),
    Unlock(u32),
    /// A barrier is `Settle`, `Meet`, `Settle`.
    Settle,
    Meet,
    Skip,
}

/// Its rank, and for each step the operations from which it may choose.
pub(crate) type Program = (usize, Vec<Vec<Op>>);

#[derive(Clone)]
pub(crate) struct Scene {
    /// With none, it is a window.
    pub(crate) mode: Option<Mode>,
    pub(crate) ranks: usize,
    pub(crate) programs: Vec<Program>,
    /// The programs start again for ever.
    pub(crate) repeats: bool,
    pub(crate) frames: usize,
    /// The messages that a link holds. With one, pages also go in pieces.
    pub(crate) capacity: usize,
    /// Every read must give the latest write: the memory is sequential, or the programs have no race.
    pub(crate) reads_latest: bool,
    /// Any task may be dropped. Time is then so fast that no frame is held.
    pub(crate) cancels: bool,
    pub(crate) crash: Option<usize>,
    /// Nothing may fail for it.
    pub(crate) outlives_crash: bool,
    pub(crate) planted: Option<Planted>,
}

/// A fault that the search must find.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Planted {
    /// A recalled rank yields, and keeps its access.
    IgnoresRecalls,
    /// Pages and changes never reach their home.
    LostBytes,
    /// The next in a wait queue is not woken.
    LostWake,
    /// A page that has come is not held for its task.
    NoHold,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Move {
    Begin { thread: usize, op: Op },
    Poll { thread: usize },
    Cancel { thread: usize },
    Deliver { from: usize, to: usize },
    Retry { rank: usize },
    Crash { rank: usize },
    Notice { rank: usize },
}

impl Move {
    /// A bit for each kind of move that happens sooner or later, if it stays possible. A program need
    /// not begin anything, except to unlock.
    pub(crate) fn duty(self) -> u32 {
        match self {
            Self::Poll { thread } | Self::Begin { thread, op: Op::Unlock(_) } => 1 << thread,
            Self::Retry { rank } | Self::Notice { rank } => 1 << (MOST + rank),
            Self::Deliver { from, to } => 1 << (MOST * (2 + from) + to),
            Self::Begin { .. } | Self::Cancel { .. } | Self::Crash { .. } => 0,
        }
    }
}

#[derive(Clone, Default, Hash)]
struct Thread {
    step: usize,
    running: Option<(Op, Task)>,
    last_read: u8,
    observed: Vec<u8>,
    /// For each lock, whether it holds it, and if so whether alone.
    locks: [Option<bool>; 2],
}

type Link = Rc<VecDeque<(Header, Vec<u8>)>>;

/// What lies outside the regions.
#[derive(Clone, Default, Hash)]
struct Wires {
    links: [[Link; MOST]; MOST],
    /// Each rank's waiting threads, oldest first.
    waits: [Vec<(usize, Key)>; MOST],
    is_blocked: [bool; MOST],
    must_retry: [bool; MOST],
    has_noticed: [bool; MOST],
}

struct ModelIo<'a> {
    scene: &'a Scene,
    wires: &'a mut Wires,
    rank: usize,
}

impl RegionIo for ModelIo<'_> {
    fn send(&mut self, to: Rank, header: Header, payload: &[u8]) -> Result<bool, Refusal> {
        self.check(to)?;
        let link = Rc::make_mut(&mut self.wires.links[self.rank][to.index()]);
        let has_room = link.len() < self.scene.capacity;
        link.extend(has_room.then(|| (header, payload.to_vec())));
        self.wires.is_blocked[self.rank] |= !has_room;
        Ok(has_room)
    }

    fn check(&self, rank: Rank) -> Result<(), Refusal> {
        match self.wires.has_noticed[self.rank] && self.scene.crash == Some(rank.index()) {
            true => Err(Refusal::Lost { rank, cause: Cause::Closed }),
            false => Ok(()),
        }
    }

    #[cfg(feature = "std")]
    fn connect(&mut self, to: Rank) -> Result<bool, Refusal> {
        self.check(to).map(|()| true)
    }

    fn dismiss(&mut self, rank: Rank, cause: Cause) {
        panic!("rank {rank} is dismissed: {cause:?}")
    }

    fn wake(&mut self, key: Key) {
        self.wires.waits[self.rank].retain(|wait| wait.1 != key);
    }

    fn wake_first(&mut self, key: Key, _: &mut u32) -> bool {
        let waits = &mut self.wires.waits[self.rank];
        let first = waits.iter().position(|wait| wait.1 == key);
        if self.scene.planted != Some(Planted::LostWake) {
            first.map(|first| waits.remove(first));
        }
        first.is_some()
    }

    /// The clock stands still: at its start, so that no hold runs out, or at its end, so that all do.
    fn now(&mut self) -> Instant {
        let is_late = self.scene.cancels || self.scene.planted == Some(Planted::NoHold);
        if is_late { Instant::NEVER } else { Instant::ZERO }
    }

    fn retry_at(&mut self, _: Instant) {}
}

type Storage = FixedRegions<MOST, { 7 * PAGE }, PAGES>;

#[derive(Clone)]
pub(crate) struct World {
    /// Each with its hash, and the pages that it may read and write.
    ranks: Vec<Rc<(Storage, u64, [Access; PAGES])>>,
    wires: Wires,
    threads: Vec<Thread>,
    /// The latest write to each byte.
    latest: [u8; PAGES * PAGE],
    has_crashed: bool,
}

impl World {
    pub(crate) fn new(scene: &Scene) -> Self {
        let plan = match scene.mode {
            Some(mode) => Plan::memory(mode, 1, PAGES * PAGE, PAGE, 2),
            None => Plan::window::<u8>(PAGES * PAGE, scene.ranks, 0),
        };
        let rank = |rank| {
            let entry =
                RegionEntry::new(Name { context: Context::WORLD, number: 1 }, plan, Rank(rank));
            let (mut storage, mut needs) = (Storage::new(), plan.needs(scene.ranks));
            needs.frames = needs.frames.min(scene.frames);
            storage.claim(entry, &needs, None).unwrap();
            let mut region = Region::new(storage.tables(0).unwrap());
            region.set_job_ranks(&|rank| rank);
            let chunk = if scene.capacity == 1 { 9 } else { 2 * PAGE };
            let report = Report { room: chunk, ..region.report(0) };
            region.learn(&vec![report.packed(); scene.ranks], &|_| false);
            Rc::new((storage, 0, [Access::None; PAGES]))
        };
        Self {
            ranks: (0..scene.ranks as u32).map(rank).collect(),
            wires: Wires::default(),
            threads: vec![Thread::default(); scene.programs.len()],
            latest: [0; _],
            has_crashed: false,
        }
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.ranks.iter().for_each(|rank| hasher.write_u64(rank.1));
        (&self.wires, &self.threads, self.latest, self.has_crashed).hash(&mut hasher);
        hasher.finish()
    }

    fn is_dead(&self, scene: &Scene, rank: usize) -> bool {
        self.has_crashed && scene.crash == Some(rank)
    }

    /// A bit for each living thread that is in an operation.
    pub(crate) fn pending(&self, scene: &Scene) -> u8 {
        let is_pending = |thread: usize| {
            self.threads[thread].running.is_some() && !self.is_dead(scene, scene.programs[thread].0)
        };
        (0..self.threads.len()).map(|thread| u8::from(is_pending(thread)) << thread).sum()
    }

    /// What the threads have observed, if all have ended.
    pub(crate) fn outcome(&self, scene: &Scene) -> Option<Vec<u8>> {
        let mut threads = self.threads.iter().zip(&scene.programs);
        let has_ended = threads.all(|(thread, program)| thread.step == program.1.len());
        has_ended.then(|| self.threads.iter().flat_map(|thread| thread.observed.clone()).collect())
    }

    pub(crate) fn moves(&self, scene: &Scene) -> Vec<Move> {
        let (mut moves, wires) = (Vec::new(), &self.wires);
        for (thread, (rank, program)) in scene.programs.iter().enumerate() {
            let Thread { step, running, .. } = self.threads[thread];
            let has_met =
                |op| op != Op::Meet || self.threads.iter().all(|other| other.step >= step);
            if self.is_dead(scene, *rank) {
                continue;
            } else if running.is_none() {
                let ops = program.get(step).into_iter().flatten().filter(|&&op| has_met(op));
                moves.extend(ops.map(|&op| Move::Begin { thread, op }));
            } else {
                let is_woken = wires.waits[*rank].iter().all(|wait| wait.0 != thread);
                moves.extend(is_woken.then_some(Move::Poll { thread }));
                moves.extend(scene.cancels.then_some(Move::Cancel { thread }));
            }
        }
        for rank in (0..scene.ranks).filter(|&rank| !self.is_dead(scene, rank)) {
            let senders = (0..scene.ranks).filter(|&from| !wires.links[from][rank].is_empty());
            moves.extend(senders.map(|from| Move::Deliver { from, to: rank }));
            moves.extend(wires.must_retry[rank].then_some(Move::Retry { rank }));
            moves.extend(
                (self.has_crashed && !wires.has_noticed[rank]).then_some(Move::Notice { rank }),
            );
            moves.extend((scene.crash == Some(rank)).then_some(Move::Crash { rank }));
        }
        moves
    }

    fn at<R>(
        &mut self,
        scene: &Scene,
        rank: usize,
        action: impl FnOnce(&mut Region<'_>, &mut dyn RegionIo) -> R,
    ) -> R {
        let (storage, hash, access) = Rc::make_mut(&mut self.ranks[rank]);
        let mut region = Region::new(storage.tables(0).unwrap());
        let result = action(&mut region, &mut ModelIo { scene, wires: &mut self.wires, rank });
        (region.state.counters, *access) = (Counters::default(), [Access::None; PAGES]);
        for frame in region.frames.iter().filter(|frame| frame.access != Access::None) {
            access[frame.page as usize] = frame.access;
        }
        *hash = FixedState::default().hash_one(storage);
        result
    }

    /// Fails with the promise that the move breaks.
    pub(crate) fn make(&mut self, scene: &Scene, step: Move) -> Result<(), &'static str> {
        match step {
            Move::Begin { thread, op } => self.begin(scene, thread, op)?,
            Move::Poll { thread } => self.poll(scene, thread)?,
            Move::Cancel { thread } => self.give_up(scene, thread),
            Move::Deliver { from, to } => self.deliver(scene, from, to)?,
            Move::Retry { rank } => {
                (self.wires.must_retry[rank], self.wires.is_blocked[rank]) = (false, false);
                self.at(scene, rank, |region, io| region.retry(io));
                self.wires.waits[rank].retain(|wait| !wait.1.ends_with_retry());
            }
            Move::Crash { .. } => self.has_crashed = true,
            Move::Notice { rank } => {
                let dead = scene.crash.unwrap();
                (self.wires.links[dead][rank], self.wires.links[rank][dead]) = Default::default();
                (self.wires.has_noticed[rank], self.wires.must_retry[rank]) = (true, true);
            }
        }
        self.check(scene)
    }

    fn check(&self, scene: &Scene) -> Result<(), &'static str> {
        for page in 0..PAGES {
            let living = || (0..scene.ranks).filter(|&rank| !self.is_dead(scene, rank));
            let count = |least| living().filter(|&rank| self.ranks[rank].2[page] >= least).count();
            match (scene.mode, count(Access::Read), count(Access::Write)) {
                (Some(Mode::Migrating), 2.., _) => {
                    return Err("a page that migrates has two copies");
                }
                (Some(Mode::OneWriter), 2.., 1..) => return Err("a writer is not alone"),
                _ => {}
            }
        }
        let living =
            || self.threads.iter().zip(&scene.programs).filter(|it| !self.is_dead(scene, it.1.0));
        let holders = |lock: usize| living().filter_map(move |(thread, _)| thread.locks[lock]);
        let is_broken = |lock| holders(lock).count() > 1 && holders(lock).any(|is_alone| is_alone);
        if (0..2).any(is_broken) { Err("a lock's holder is not alone") } else { Ok(()) }
    }

    fn deliver(&mut self, scene: &Scene, from: usize, to: usize) -> Result<(), &'static str> {
        let (header, payload) = Rc::make_mut(&mut self.wires.links[from][to]).pop_front().unwrap();
        self.wires.must_retry[from] |= self.wires.is_blocked[from];
        let outcome = self.at(scene, to, |region, io| match (scene.planted, header.message) {
            (Some(Planted::IgnoresRecalls), Message::Recall { requester, .. }) => region
                .tell(io, from as u32, Message::Yield { requester })
                .map(drop)
                .or(Err(Cause::Closed)),
            (Some(Planted::LostBytes), Message::Return { .. } | Message::Diff { .. }) => Ok(()),
            _ => region
                .absorb(Rank(from as u32), header, &payload)
                .and_then(|()| region.act(io, header)),
        });
        outcome.or(Err("a note is taken for garbled"))
    }

    fn begin(&mut self, scene: &Scene, thread: usize, op: Op) -> Result<(), &'static str> {
        let (target, is_window) = (Rank(0), scene.mode.is_none());
        let goal = match op {
            Op::Read(at) | Op::Observe(at) if is_window => Goal::Get { target, at },
            Op::Read(at) | Op::Observe(at) => Goal::Read { at },
            Op::Write(at, _) | Op::WriteMore(at) if is_window => {
                Goal::Put { target, at, update: Update::PUT }
            }
            Op::Write(at, _) | Op::WriteMore(at) => Goal::Write { at },
            Op::FetchAndAdd(at) => {
                Goal::Fetch { target, at, update: Update::by(<Sum as Operator<u8>>::CODE) }
            }
            Op::Lock(lock) => Goal::Lock { lock, is_exclusive: true },
            Op::LockShared(lock) => Goal::Lock { lock, is_exclusive: false },
            Op::Unlock(lock) if self.threads[thread].locks[lock as usize].take().is_some() => {
                Goal::Unlock { lock }
            }
            Op::Settle => Goal::Settle,
            Op::Unlock(_) | Op::Meet | Op::Skip => {
                self.go_on(scene, thread);
                return Ok(());
            }
        };
        self.threads[thread].running = Some((op, Task::new(goal)));
        self.poll(scene, thread)
    }

    fn poll(&mut self, scene: &Scene, thread: usize) -> Result<(), &'static str> {
        let ((op, mut task), rank) =
            (self.threads[thread].running.unwrap(), scene.programs[thread].0);
        let (mut output, input) = match op {
            Op::Write(_, value) => ([0], [value]),
            Op::WriteMore(_) => ([0], [self.threads[thread].last_read + 1]),
            _ => ([0], [1]),
        };
        let step = self.at(scene, rank, |region, io| task.step(region, io, (&input, &mut output)));
        self.threads[thread].running = Some((op, task));
        match step {
            Ok(()) => return self.complete(scene, thread, op, [input[0], output[0]]),
            Err(Halt::Wait(key)) => self.wires.waits[rank].push((thread, key)),
            Err(Halt::Fail(Error::Lost { .. } | Error::Forfeited { .. }))
                if self.has_crashed && !scene.outlives_crash =>
            {
                // A program that fails drops the region.
                self.give_up(scene, thread);
                self.at(scene, rank, |region, io| region.forfeit_locks(io));
                self.threads[thread] =
                    Thread { step: scene.programs[thread].1.len(), ..Thread::default() };
            }
            Err(Halt::Fail(_)) => return Err("an operation fails"),
        }
        Ok(())
    }

    fn complete(
        &mut self,
        scene: &Scene,
        thread: usize,
        op: Op,
        [given, got]: [u8; 2],
    ) -> Result<(), &'static str> {
        let own = &mut self.threads[thread];
        match op {
            Op::Read(at) | Op::Observe(at) if scene.reads_latest && got != self.latest[at] => {
                return Err("a write is lost");
            }
            Op::Observe(_) | Op::FetchAndAdd(_) => own.observed.push(got),
            Op::Write(at, _) | Op::WriteMore(at) => self.latest[at] = given,
            Op::Lock(lock) | Op::LockShared(lock) => {
                own.locks[lock as usize] = Some(op == Op::Lock(lock))
            }
            _ => {}
        }
        own.last_read = if matches!(op, Op::Observe(_)) { got } else { 0 };
        self.go_on(scene, thread);
        Ok(())
    }

    fn give_up(&mut self, scene: &Scene, thread: usize) {
        let ((op, mut task), rank) =
            (self.threads[thread].running.unwrap(), scene.programs[thread].0);
        self.wires.waits[rank].retain(|wait| wait.0 != thread);
        self.at(scene, rank, |region, io| task.abandon(region, io));
        match op {
            // The lock is still held, so the program must try again.
            Op::Unlock(lock) => {
                (self.threads[thread].running, self.threads[thread].locks[lock as usize]) =
                    (None, Some(false))
            }
            Op::Lock(_) | Op::LockShared(_) => {
                (self.threads[thread].running, self.threads[thread].step) =
                    (None, scene.programs[thread].1.len())
            }
            _ => self.go_on(scene, thread),
        }
    }

    fn go_on(&mut self, scene: &Scene, thread: usize) {
        let (own, steps) = (&mut self.threads[thread], scene.programs[thread].1.len());
        (own.running, own.step) =
            (None, if scene.repeats { (own.step + 1) % steps } else { own.step + 1 });
    }
}
