//! The waker of a rank: that of the thread which runs its program, and of its requests.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::thread::Thread;

use crate::biased::this_thread;
use crate::poller::Poller;

pub(crate) struct Signal {
    pub(crate) woken: AtomicBool,
    /// The thread that blocks in the poller on the rank's behalf, or 0. Any other that blocks is parked.
    pub(crate) leader: AtomicUsize,
    pub(crate) asleep: AtomicBool,
    pub(crate) poller: Arc<Poller>,
    /// The progress thread has the poller, so requests are for this thread to run.
    pub(crate) is_away: AtomicBool,
    pub(crate) runner: OnceLock<Thread>,
}

impl Signal {
    pub(crate) fn new(poller: Arc<Poller>) -> Self {
        let [woken, asleep, is_away] = [false; 3].map(AtomicBool::new);
        Self { woken, leader: 0.into(), asleep, poller, is_away, runner: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn is_leader(&self) -> bool {
        self.leader.load(Relaxed) == this_thread()
    }

    #[inline]
    pub(crate) fn wake_waiter(&self) {
        if self.is_leader() {
            return self.woken.store(true, Relaxed);
        }
        self.woken.store(true, SeqCst);
        if self.asleep.load(SeqCst) {
            self.poller.kick();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wake_waiter();
        if self.is_away.load(SeqCst) {
            self.runner.get().map_or_else(|| self.poller.kick(), Thread::unpark);
        }
    }
}
