//! A lock that one thread, its *owner*, takes with no atomic read-modify-write and no fence.
//!
//! The lock is either *biased* or a plain mutex. While it is biased, the owner only notes that it is inside.
//! Any other thread takes the mutex and *revokes* the bias, which costs it a system call. The owner then uses
//! the mutex too, until it has had the lock to itself for a while.
//!
//! # Memory ordering
//!
//! | the owner enters | another thread, holding the mutex, revokes |
//! |---|---|
//! | 1. store `presence = INSIDE` | a. store `is_biased = false` |
//! | 2. compiler fence | b. `membarrier` |
//! | 3. load `is_biased`, and back off if false | c. load `presence`, until it is not `INSIDE` |
//!
//! **Exclusion.** This is Dekker's algorithm, which needs a full fence at both 2 and b. `membarrier` is one
//! for its caller, and before it returns every other thread of the process passes one, at some point of its
//! instructions. The compiler fence keeps 1 before 3 among those. If the point is after 1, then c sees 1 or
//! a later store. If not, it is before 3, which then sees a. So the two never both go on.
//!
//! **From the owner to others.** The owner leaves, or backs off, by a release store to `presence`, which c
//! acquires. On x86 that is a plain store. Later threads follow the revoker through the mutex.
//!
//! **From others to the owner.** Only the owner sets `is_biased`, and only while it holds the mutex. So if it
//! enters by the bias, nobody else has had the value since it last held the mutex, and 3 can be relaxed.
//!
//! **Re-entry.** An owner that is inside by the bias finds `INSIDE`, and panics. Whoever is inside by the
//! mutex finds no bias, since that is restored only on leaving, and so locks the mutex again, which never returns.

#![allow(unsafe_code, reason = "a lock hands out what is in a cell")]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{hint, mem, thread};

/// So many acquisitions in a row by the owner restore the bias. They cost about as much as one revocation.
const STREAK: u32 = 1000;

/// The values of `presence`.
const OUTSIDE: u8 = 0;
const INSIDE: u8 = 1;
const PANICKED: u8 = 2;

/// No thread has this number.
const NOBODY: usize = 0;

const POISONED: &str =
    "a thread panicked while it held this lock, so what it guards may be half changed";

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

/// Differs between any two threads that exist at once, and is not 0.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    // In a shared library, the address of a thread's variable takes a call.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    // SAFETY: By the ABI, the first word of a thread's control block is its address.
    return unsafe {
        let block: usize;
        std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, pure, nomem, preserves_flags));
        block
    };
    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| std::ptr::from_ref(place).addr())
    }
}

/// Lets locks be biased from now on, if the system can revoke a bias. It may take tens of milliseconds.
pub(crate) fn allow_bias() {
    if !IS_ALLOWED.load(Relaxed) && barrier::register() {
        IS_ALLOWED.store(true, Release);
    }
}

pub struct BiasedLock<T> {
    /// Once that has ended, a new thread may get its number, and so be the owner.
    owner: AtomicUsize,
    /// Who has the mutex.
    holder: AtomicUsize,
    /// Changed only under the mutex.
    is_biased: AtomicBool,
    /// Whether the owner is inside by the bias. Only the owner changes it.
    presence: AtomicU8,
    mutex: Mutex<History>,
    value: UnsafeCell<T>,
}

struct History {
    /// The owner's acquisitions since another thread's.
    streak: u32,
    /// Set while a holder is inside, and so left set by a panic. The mutex's own poison would miss one that
    /// comes while the thread is unwinding already.
    is_unfinished: bool,
}

// SAFETY: one thread at a time has the value, and sees what the last one wrote, as the header shows.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            owner: AtomicUsize::new(NOBODY),
            holder: AtomicUsize::new(NOBODY),
            is_biased: AtomicBool::new(false),
            presence: AtomicU8::new(OUTSIDE),
            mutex: Mutex::new(History { streak: 0, is_unfinished: false }),
            value: UnsafeCell::new(value),
        }
    }

    /// Makes this thread the owner for good, unless there is one.
    #[inline]
    pub fn prefer_this_thread(&self) {
        if self.owner.load(Relaxed) == NOBODY {
            let _ = self.owner.compare_exchange(NOBODY, this_thread(), Relaxed, Relaxed);
        }
    }

    /// Runs `action` with the lock held. If that panics, so does every later call.
    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let mut held = self.lock();
        let result = action(&mut held);
        held.unlock();
        result
    }

    /// The same in two steps, so that a long action is compiled once.
    #[inline(always)]
    pub(crate) fn lock(&self) -> Held<'_, T> {
        let history = (!(self.is_mine() && self.enter_by_bias())).then(|| self.enter_by_mutex());
        Held { lock: self, history, marker: PhantomData }
    }

    /// For a signal's handler.
    pub(crate) fn is_held_by_this_thread(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
            || self.is_mine() && self.presence.load(Relaxed) == INSIDE
    }

    pub(crate) fn is_poisoned(&self) -> bool {
        self.presence.load(Relaxed) == PANICKED
            || self.mutex.lock().map_or(true, |history| history.is_unfinished)
    }

    #[inline]
    fn is_mine(&self) -> bool {
        self.owner.load(Relaxed) == this_thread()
    }

    #[inline]
    fn enter_by_bias(&self) -> bool {
        let presence = self.presence.load(Relaxed);
        if presence != OUTSIDE {
            refuse(presence);
        }
        self.presence.store(INSIDE, Relaxed);
        compiler_fence(SeqCst);
        let is_biased = self.is_biased.load(Relaxed);
        if !is_biased {
            self.presence.store(OUTSIDE, Release);
        }
        is_biased
    }

    #[cold]
    #[inline(never)]
    fn enter_by_mutex(&self) -> MutexGuard<'_, History> {
        let Ok(mut history) = self.mutex.lock() else { panic!("{POISONED}") };
        assert!(!mem::replace(&mut history.is_unfinished, true), "{POISONED}");
        if self.is_biased.load(Relaxed) {
            self.revoke();
        }
        self.holder.store(this_thread(), Relaxed);
        compiler_fence(SeqCst);
        history
    }

    #[cold]
    #[inline(never)]
    fn leave_by_mutex(&self, mut history: MutexGuard<'_, History>) {
        self.holder.store(NOBODY, Release);
        history.is_unfinished = false;
        history.streak = if self.is_mine() { STREAK.min(history.streak + 1) } else { 0 };
        if history.streak == STREAK && IS_ALLOWED.load(Acquire) {
            self.is_biased.store(true, Relaxed);
        }
    }

    #[cold]
    fn revoke(&self) {
        self.is_biased.store(false, SeqCst);
        barrier::impose();
        let mut tries = 0u32;
        loop {
            match (self.presence.load(Acquire), tries) {
                (OUTSIDE, _) => return,
                (PANICKED, _) => panic!("{POISONED}"),
                (_, ..100) => hint::spin_loop(),
                (_, 100..200) => thread::yield_now(),
                // The owner tells nobody when it leaves, and it may have lost its core.
                _ => thread::sleep(Duration::from_micros(50)),
            }
            tries = tries.saturating_add(1);
        }
    }
}

#[cold]
fn refuse(presence: u8) -> ! {
    assert!(presence != PANICKED, "{POISONED}");
    panic!("a thread has tried to take a lock that it holds")
}

/// To drop it, as a panic does, poisons the lock.
pub(crate) struct Held<'a, T> {
    lock: &'a BiasedLock<T>,
    /// None if it is held by the bias.
    history: Option<MutexGuard<'a, History>>,
    marker: PhantomData<*mut T>,
}

impl<T> Held<'_, T> {
    #[inline(always)]
    pub(crate) fn unlock(mut self) {
        let (lock, history) = (self.lock, self.history.take());
        mem::forget(self);
        match history {
            None => lock.presence.store(OUTSIDE, Release),
            Some(history) => lock.leave_by_mutex(history),
        }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: as below.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: by the bias, this thread was not inside, and any other waits until `presence` changes. By the mutex,
        // there is no bias, and whoever revoked it saw the owner leave, or else panicked and left `is_unfinished` set.
        // This cannot leave its thread.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    fn drop(&mut self) {
        if self.history.is_none() {
            self.lock.presence.store(PANICKED, Release);
        }
    }
}

#[cfg(target_os = "linux")]
mod barrier {
    use rustix::thread::{MembarrierCommand, membarrier};

    /// One is tried as well, since a sandbox may let through the one command and not the other.
    pub(super) fn register() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
            && membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }

    /// Makes every thread of the process pass a full fence.
    pub(super) fn impose() {
        membarrier(MembarrierCommand::PrivateExpedited)
            .expect("the kernel refuses `membarrier`, which it allowed before");
    }
}

#[cfg(not(target_os = "linux"))]
mod barrier {
    pub(super) fn register() -> bool {
        false
    }

    pub(super) fn impose() {
        unreachable!("no lock is biased on this system")
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    /// A lock of this thread's, and whether it is biased, as it is wherever the system allows.
    fn owned() -> (BiasedLock<u64>, bool) {
        allow_bias();
        let lock = BiasedLock::new(0);
        lock.prefer_this_thread();
        (0..STREAK).for_each(|_| lock.with(|_| ()));
        assert_eq!(lock.is_biased.load(SeqCst), barrier::register());
        (lock, barrier::register())
    }

    fn elsewhere<R: Send>(action: impl FnOnce() -> R + Send) -> R {
        thread::scope(|scope| scope.spawn(action).join().unwrap())
    }

    fn complaint(action: impl FnOnce()) -> String {
        let payload = catch_unwind(AssertUnwindSafe(action)).unwrap_err();
        let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
        text.unwrap_or_else(|| *payload.downcast().unwrap())
    }

    /// Slow enough between its read and its write for a second holder to lose a count.
    fn increment(count: &mut u64) {
        let before = *hint::black_box(&mut *count);
        (0..4).for_each(|_| hint::spin_loop());
        *hint::black_box(count) = before + 1;
    }

    #[test]
    fn no_count_is_lost_while_the_bias_comes_and_goes() {
        const RIVALS: u64 = 2;
        const VISITS: u64 = 300;
        let (lock, can_bias) = owned();
        // The owner's acquisitions by the mutex, and by the bias.
        let mut entries = [0u64; 2];
        thread::scope(|scope| {
            let rival = || {
                for visit in 0..VISITS {
                    while can_bias && visit % 2 == 0 && !lock.is_biased.load(Relaxed) {
                        thread::yield_now();
                    }
                    lock.with(increment);
                }
            };
            let rivals: Vec<_> = (0..RIVALS).map(|_| scope.spawn(rival)).collect();
            while !rivals.iter().all(|rival| rival.is_finished()) {
                lock.with(|count| {
                    entries[usize::from(lock.presence.load(Relaxed) == INSIDE)] += 1;
                    increment(count);
                });
            }
        });
        assert_eq!(lock.with(|count| *count), entries[0] + entries[1] + RIVALS * VISITS);
        assert!(!can_bias || entries[0] > 0 && entries[1] > 0, "{entries:?}");
    }

    #[test]
    fn only_an_unbroken_streak_of_the_first_owner_restores_the_bias() {
        let (lock, can_bias) = owned();
        for _ in 0..2 {
            elsewhere(|| {
                lock.prefer_this_thread();
                (0..2 * STREAK).for_each(|_| lock.with(|_| ()));
            });
            (1..STREAK).for_each(|_| lock.with(|_| ()));
            assert!(!lock.is_biased.load(SeqCst));
        }
        lock.with(|_| ());
        assert_eq!(lock.is_biased.load(SeqCst), can_bias);
    }

    #[test]
    fn a_revoker_waits_for_the_owner_to_leave() {
        let (lock, _) = owned();
        thread::scope(|scope| {
            let rival = lock.with(|count| {
                let rival = scope.spawn(|| lock.with(|count| *count));
                while lock.is_biased.load(SeqCst) {
                    thread::yield_now();
                }
                thread::sleep(Duration::from_millis(10));
                *count = 7;
                rival
            });
            assert_eq!(rival.join().unwrap(), 7);
        });
    }

    #[test]
    fn a_panic_poisons_it_for_everybody() {
        for (is_owners, owner_asks_first) in [(true, true), (true, false), (false, true)] {
            let (lock, _) = owned();
            let fail = || complaint(|| lock.with(|_| panic!("its own")));
            assert_eq!(if is_owners { fail() } else { elsewhere(fail) }, "its own");
            let ask = || complaint(|| lock.with(|_| ()));
            for is_owner in [owner_asks_first, !owner_asks_first].repeat(2) {
                assert_eq!(if is_owner { ask() } else { elsewhere(ask) }, POISONED);
            }
        }
    }

    #[test]
    fn a_thread_knows_whether_it_is_inside() {
        let (lock, _) = owned();
        let look = || [lock.with(|_| lock.is_held_by_this_thread()), lock.is_held_by_this_thread()];
        assert_eq!([look(), elsewhere(look), look()], [[true, false]; 3]);
        assert!(!lock.with(|_| elsewhere(|| lock.is_held_by_this_thread())));
    }

    #[test]
    fn re_entry_by_the_bias_panics() {
        // By the mutex it would hang.
        if let (lock, true) = owned() {
            let words = complaint(|| lock.with(|_| lock.with(|_| ())));
            assert_eq!(words, "a thread has tried to take a lock that it holds");
        }
    }
}
