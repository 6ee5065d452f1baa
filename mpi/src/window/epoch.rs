//! Epochs: when a rank may access which target, and when its accesses are complete. Assertions change nothing, except that
//! `MPI_MODE_NOSUCCEED` opens no epoch and `MPI_MODE_NOCHECK` takes no lock.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize, fence};

use convoke::{Rank, Tag};

use super::Window;
use super::dynamic::Dynamic;
use crate::abi::*;
use crate::argument::Out;
use crate::error::{Error, Result, ensure};
use crate::group::Group;
use crate::handle::Held;
use crate::request::{catch_up, complete, give_way};
use crate::sync::lock;

/// The empty messages from a target that has posted, and from an origin that has completed.
const POSTED: Tag = Tag(1);
const COMPLETED: Tag = Tag(2);

/// What gives access to a target, or to all.
const NONE: u8 = 0;
/// `MPI_Win_start`, before the target's post has been seen.
const AWAITING: u8 = 1;
const ACTIVE: u8 = 2;
const UNCHECKED: u8 = 3;
const LOCKED: u8 = 4;

pub(super) struct Epochs {
    all: AtomicU8,
    each: Vec<AtomicU8>,
    /// How many targets have been locked one by one.
    locks: AtomicUsize,
    /// The targets of `MPI_Win_start`; and the origins of `MPI_Win_post` that have yet to complete.
    started: Mutex<Option<Vec<usize>>>,
    posted: Mutex<Option<Vec<usize>>>,
}

impl Epochs {
    pub(super) fn new(size: usize) -> Self {
        let (all, locks, started, posted) = Default::default();
        Self { all, each: (0..size).map(|_| NONE.into()).collect(), locks, started, posted }
    }

    fn is_passive(&self) -> bool {
        self.all.load(Relaxed) >= UNCHECKED || self.locks.load(Relaxed) > 0
    }

    /// But for one of fences, which need not be ended.
    fn check_no_access(&self) -> Result<()> {
        ensure!(!self.is_passive(), ERR_RMA_SYNC, "this rank still holds a lock of the window");
        ensure!(
            lock(&self.started).is_none(),
            ERR_RMA_SYNC,
            "MPI_Win_start has not been ended by MPI_Win_complete"
        );
        Ok(())
    }

    pub(super) fn check_none_is_open(&self) -> Result<()> {
        ensure!(
            lock(&self.posted).is_none(),
            ERR_RMA_SYNC,
            "MPI_Win_post has not been ended by MPI_Win_wait"
        );
        self.check_no_access()
    }
}

impl Window {
    #[inline(always)]
    fn standing(&self, target: usize) -> u8 {
        self.epochs.all.load(Relaxed).max(self.epochs.each[target].load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn is_open_to(&self, target: usize) -> bool {
        self.standing(target) >= ACTIVE
    }

    #[inline(always)]
    pub(super) fn is_locked(&self, target: usize) -> bool {
        self.standing(target) >= UNCHECKED
    }

    /// Fails unless an epoch gives access to `target`.
    #[inline(always)]
    pub(super) fn enter(&self, target: usize) -> Result<()> {
        if self.is_open_to(target) { Ok(()) } else { self.await_post(target) }
    }

    #[cold]
    fn await_post(&self, target: usize) -> Result<()> {
        let _alone = lock(&self.epochs.started);
        ensure!(
            self.standing(target) != NONE,
            ERR_RMA_SYNC,
            "no epoch gives access to rank {target}: it takes MPI_Win_fence, MPI_Win_lock or MPI_Win_start first"
        );
        if self.standing(target) == AWAITING {
            self.hear(target, POSTED)?;
            self.epochs.each[target].store(ACTIVE, Relaxed);
        }
        Ok(())
    }

    /// An epoch begins, which gives this access to all.
    fn begin(&self, all: u8) {
        self.epochs.all.store(all, Relaxed);
        self.dynamic.iter().for_each(Dynamic::forget);
    }

    fn tell(&self, rank: usize, tag: Tag) -> Result<()> {
        fence(SeqCst);
        complete(self.exposed.comm().send(Rank(rank as u32), tag, &[0u8; 0]))
    }

    fn hear(&self, rank: usize, tag: Tag) -> Result<()> {
        complete(self.exposed.comm().recv(Rank(rank as u32), tag, &mut [0u8; 0])).map(drop)
    }

    fn places(&self, group: &Group) -> Result<Vec<usize>> {
        let places =
            group.members.iter().map(|member| self.group.place(*member)).collect::<Option<_>>();
        places.ok_or_else(|| Error::new(ERR_GROUP, "the group has a rank that the window has not"))
    }

    /// The program may be waiting in a loop for others to change the window.
    #[inline(always)]
    fn take_turns(&self) {
        if self.exposed.nearby.as_ref().is_none_or(|nearby| nearby.is_out_of_turn()) {
            let_others_run();
        }
    }

    #[inline(always)]
    fn flush(&self, target: usize) -> Result<()> {
        let member = self.parts[target].member;
        self.exposed.drain()?;
        if self.exposed.nearby.as_ref().is_some_and(|nearby| nearby.flush(member).is_some()) {
            self.take_turns();
            return Ok(());
        }
        self.flush_by_message(member)
    }

    #[inline(never)]
    fn flush_by_message(&self, member: usize) -> Result<()> {
        self.exposed.complete(self.exposed.core().flush(Rank(member as u32)))
    }

    pub(crate) fn flush_all(&self) -> Result<()> {
        self.exposed.drain()?;
        self.exposed.complete(self.exposed.core().flush_all())
    }

    /// The place of `rank`, which must be locked.
    #[inline(always)]
    fn locked(&self, rank: i32) -> Result<usize> {
        let target = self.place(rank)?;
        ensure!(
            self.is_locked(target),
            ERR_RMA_SYNC,
            "this rank does not hold the lock of rank {rank}'s window"
        );
        Ok(target)
    }

    /// Gives how it is held.
    fn take_lock(&self, target: usize, kind: i32, assertions: i32) -> Result<u8> {
        let (core, target) = (self.exposed.core(), Rank(target as u32));
        match kind {
            _ if assertions & MODE_NOCHECK != 0 => Ok(UNCHECKED),
            LOCK_SHARED => self.exposed.complete(core.lock_shared(target)).map(|()| LOCKED),
            _ => self.exposed.complete(core.lock(target)).map(|()| LOCKED),
        }
    }

    fn leave_lock(&self, target: usize, how: u8) -> Result<()> {
        if how == LOCKED {
            self.exposed.complete(self.exposed.core().unlock(Rank(target as u32)))
        } else {
            Ok(())
        }
    }
}

pub(super) fn let_others_run() {
    catch_up();
    give_way();
}

fn check(assertions: i32) -> Result<()> {
    let known = MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED;
    ensure!(assertions & !known == 0, ERR_ASSERT, "the assertion is {assertions}");
    Ok(())
}

pub(crate) fn win_fence(assertions: i32, window: Held<Window>) -> Result<()> {
    check(assertions).and(window.epochs.check_none_is_open())?;
    window.exposed.drain()?;
    window.exposed.complete(window.exposed.core().fence())?;
    window.begin(if assertions & MODE_NOSUCCEED == 0 { ACTIVE } else { NONE });
    Ok(())
}

pub(crate) fn win_post(group: Held<Group>, assertions: i32, window: Held<Window>) -> Result<()> {
    let (posted, origins) =
        (&mut *lock(&window.epochs.posted), check(assertions).and(window.places(&group))?);
    ensure!(posted.is_none(), ERR_RMA_SYNC, "MPI_Win_post has not been ended by MPI_Win_wait");
    posted.insert(origins).iter().try_for_each(|origin| window.tell(*origin, POSTED))
}

pub(crate) fn win_start(group: Held<Group>, assertions: i32, window: Held<Window>) -> Result<()> {
    let targets =
        check(assertions).and(window.epochs.check_no_access()).and(window.places(&group))?;
    targets.iter().for_each(|target| window.epochs.each[*target].store(AWAITING, Relaxed));
    *lock(&window.epochs.started) = Some(targets);
    window.begin(NONE);
    Ok(())
}

pub(crate) fn win_complete(window: Held<Window>) -> Result<()> {
    let targets = lock(&window.epochs.started).take();
    let targets =
        targets.ok_or_else(|| Error::new(ERR_RMA_SYNC, "MPI_Win_start has not been called"))?;
    window.flush_all()?;
    targets.into_iter().try_for_each(|target| {
        window.enter(target)?;
        window.epochs.each[target].store(NONE, Relaxed);
        window.tell(target, COMPLETED)
    })
}

/// Returns whether all origins have completed.
fn end_exposure(window: &Window, waits: bool) -> Result<bool> {
    let posted = &mut *lock(&window.epochs.posted);
    let origins = posted
        .as_mut()
        .ok_or_else(|| Error::new(ERR_RMA_SYNC, "MPI_Win_post has not been called"))?;
    while let Some(&origin) = origins.last() {
        if !waits
            && complete(window.exposed.comm().try_probe(Rank(origin as u32), COMPLETED))?.is_none()
        {
            give_way();
            return Ok(false);
        }
        window.hear(origin, COMPLETED)?;
        origins.pop();
    }
    *posted = None;
    Ok(true)
}

pub(crate) fn win_wait(window: Held<Window>) -> Result<()> {
    end_exposure(&window, true).map(drop)
}

pub(crate) fn win_test(window: Held<Window>, flag: Out<i32>) -> Result<()> {
    catch_up();
    flag.set(end_exposure(&window, false)?)
}

pub(crate) fn win_lock(kind: i32, rank: i32, assertions: i32, window: Held<Window>) -> Result<()> {
    ensure!(
        [LOCK_SHARED, LOCK_EXCLUSIVE].contains(&kind),
        ERR_LOCKTYPE,
        "the type of lock is {kind}"
    );
    check(assertions)?;
    if rank == PROC_NULL {
        return Ok(());
    }
    let target = window.place(rank)?;
    ensure!(
        !window.is_locked(target),
        ERR_RMA_SYNC,
        "this rank holds the lock of rank {rank}'s window already"
    );
    ensure!(
        lock(&window.epochs.started).is_none(),
        ERR_RMA_SYNC,
        "MPI_Win_start has not been ended by MPI_Win_complete"
    );
    window.epochs.each[target].store(window.take_lock(target, kind, assertions)?, Relaxed);
    window.epochs.locks.fetch_add(1, Relaxed);
    window.begin(NONE);
    Ok(())
}

pub(crate) fn win_unlock(rank: i32, window: Held<Window>) -> Result<()> {
    if rank == PROC_NULL {
        return Ok(());
    }
    let target = window.locked(rank)?;
    ensure!(
        window.epochs.all.load(Relaxed) == NONE,
        ERR_RMA_SYNC,
        "MPI_Win_lock_all is ended by MPI_Win_unlock_all"
    );
    let (flushed, how) = (window.flush(target), window.epochs.each[target].swap(NONE, Relaxed));
    window.epochs.locks.fetch_sub(1, Relaxed);
    flushed.and(window.leave_lock(target, how))
}

/// It takes the locks in the order of their ranks, as a program that takes several must.
pub(crate) fn win_lock_all(assertions: i32, window: Held<Window>) -> Result<()> {
    check(assertions).and(window.epochs.check_no_access())?;
    let how = (0..window.parts.len())
        .try_fold(NONE, |_, target| window.take_lock(target, LOCK_SHARED, assertions))?;
    window.begin(how);
    Ok(())
}

pub(crate) fn win_unlock_all(window: Held<Window>) -> Result<()> {
    ensure!(
        window.epochs.all.load(Relaxed) >= UNCHECKED,
        ERR_RMA_SYNC,
        "MPI_Win_lock_all has not been called"
    );
    let (flushed, how) = (window.flush_all(), window.epochs.all.swap(NONE, Relaxed));
    flushed.and((0..window.parts.len()).try_for_each(|target| window.leave_lock(target, how)))
}

#[inline(never)]
pub(super) fn win_flush(rank: i32, window: Held<Window>) -> Result<()> {
    if rank == PROC_NULL { Ok(()) } else { window.flush(window.locked(rank)?) }
}

pub(crate) fn win_flush_all(window: Held<Window>) -> Result<()> {
    ensure!(window.epochs.is_passive(), ERR_RMA_SYNC, "this rank holds no lock of the window");
    window.exposed.nearby.is_some().then(|| window.take_turns());
    window.flush_all()
}

pub(crate) fn win_flush_local(rank: i32, window: Held<Window>) -> Result<()> {
    if rank == PROC_NULL { Ok(()) } else { window.locked(rank).and(win_flush_local_all(window)) }
}

pub(crate) fn win_flush_local_all(window: Held<Window>) -> Result<()> {
    ensure!(window.epochs.is_passive(), ERR_RMA_SYNC, "this rank holds no lock of the window");
    window.exposed.nearby.is_some().then(|| window.take_turns());
    window.exposed.drain()
}

pub(crate) fn win_sync(window: Held<Window>) -> Result<()> {
    window.take_turns();
    fence(SeqCst);
    Ok(())
}
