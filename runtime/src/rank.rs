//! What all of a rank's threads share: its engine behind a lock, and the poller that one of them sleeps in.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::thread::{self, Thread, ThreadId};
use std::time::Duration;

use convoke_core::internals::Executor;
use convoke_core::transport::{Engine, Guard, Link};
use convoke_core::{Instant, Key};
use convoke_heap::{Blocks, HeapScratch, Limits, Lock};

use crate::biased::BiasedLock;
use crate::buffers::HostStorage;
use crate::host_link::HostLink;
use crate::signal::Signal;
use crate::system::lock;

type HostEngine = Engine<HostLink, HostStorage>;

struct Guarded {
    engine: HostEngine,
    /// When the thread that is asleep in the poller will wake by itself.
    alarm: Option<Instant>,
}

/// Operations that are polled with the rank's own waker, and are to move while the program computes.
pub trait BackgroundWork: Sync {
    /// Whether there are any.
    fn is_busy(&self) -> bool;

    /// Polls those that can go on, until none can. It runs none of the program's code.
    fn advance(&self);
}

/// Lasts from when this rank is stalled until something moves, and so does the thread that asks the others.
pub(crate) struct Stall;

/// The [`Driver`](convoke_core::transport::Driver) within a [`Node`](crate::Node), which communicators and requests keep.
pub struct Shared {
    guarded: BiasedLock<Guarded>,
    pub(crate) scratch: HeapScratch<BiasedLock<Blocks>>,
    pub(crate) signal: Arc<Signal>,
    /// On an oversubscribed host: its place among the ranks there, and their number.
    pub(crate) oversubscribed_place: Option<(usize, usize)>,
    pub(crate) waker: Waker,
    pub(crate) executor: Executor,
    /// Something waits on a thread that does not serve the engine.
    pub(crate) delegated: AtomicBool,
    /// As of the latest operation on a window or a shared memory.
    pub(crate) is_serving: AtomicBool,
    pub(crate) is_deadlocked: AtomicBool,
    /// The leader runs the rank's whole program.
    pub(crate) leads_program: AtomicBool,
    pub(crate) progress_thread: OnceLock<Thread>,
    /// That is parked until the leader wakes.
    pub(crate) is_parked: AtomicBool,
    pub(crate) stopping: AtomicBool,
    /// See [`Node::share_thread`](crate::Node::share_thread).
    pub(crate) sharing: OnceLock<(ThreadId, Waker)>,
    pub(crate) background_work: OnceLock<&'static dyn BackgroundWork>,
    pub(crate) key: Key,
    pub(crate) stall: Mutex<Option<Arc<Stall>>>,
}

impl Lock for BiasedLock<Blocks> {
    #[inline]
    fn with<R>(&self, action: impl FnOnce(&mut Blocks) -> R) -> R {
        BiasedLock::with(self, action)
    }
}

impl Shared {
    pub(crate) fn new(
        (mut engine, key): (HostEngine, Key),
        signal: Signal,
        limits: &Limits,
        oversubscribed_place: Option<(usize, usize)>,
    ) -> Self {
        engine.note_busy(true);
        let signal = Arc::new(signal);
        let [delegated, is_serving, is_deadlocked, leads_program, is_parked, stopping] =
            [false; _].map(AtomicBool::new);
        Self {
            guarded: BiasedLock::new(Guarded { engine, alarm: None }),
            scratch: HeapScratch::behind(limits, BiasedLock::new),
            waker: signal.clone().into(),
            executor: Executor::new(signal.clone().into()),
            signal,
            oversubscribed_place,
            delegated,
            is_serving,
            is_deadlocked,
            leads_program,
            progress_thread: OnceLock::new(),
            is_parked,
            stopping,
            sharing: OnceLock::new(),
            background_work: OnceLock::new(),
            key,
            stall: Mutex::new(None),
        }
    }

    /// The locks are to be cheapest for the calling thread, unless another has asked first.
    pub(crate) fn prefer_this_thread(&self) {
        self.guarded.prefer_this_thread();
        self.scratch.lock().prefer_this_thread();
    }

    pub(crate) fn is_held_by_this_thread(&self) -> bool {
        self.guarded.is_held_by_this_thread()
    }

    pub(crate) fn is_poisoned(&self) -> bool {
        self.guarded.is_poisoned()
    }

    pub(crate) fn wake_progress_thread(&self) {
        self.progress_thread.get().into_iter().for_each(Thread::unpark);
    }

    pub(crate) fn delegate(&self) {
        if !self.delegated.swap(true, SeqCst) {
            self.wake_progress_thread();
        }
    }

    /// Sleeps until the link has news, the engine a timer, or somebody kicks; unless `cancelled`.
    pub(crate) fn sleep(&self, cancelled: &AtomicBool) {
        let poller = &self.signal.poller;
        let mut queue = poller.queue.try_lock().unwrap_or_else(|_| {
            poller.kick();
            lock(&poller.queue)
        });
        let timeout = self.guarded.with(|Guarded { engine, alarm }| {
            engine.link().prepare_to_sleep();
            *alarm.insert(engine.poll_at()) - engine.link().now()
        });
        let events = queue.wait(if cancelled.load(SeqCst) { Duration::ZERO } else { timeout });
        self.guarded.with(|Guarded { engine, alarm }| {
            *alarm = None;
            engine.link().absorb(events);
        });
    }

    /// The waker of this rank's fiber, if the caller is on that.
    pub(crate) fn fiber(&self) -> Option<&Waker> {
        let (thread, waker) = self.sharing.get()?;
        (*thread == thread::current().id() && convoke_fiber::is_inside()).then_some(waker)
    }
}

/// For a program that is no future, and calls in when it likes.
impl Shared {
    /// The waker that operations need not keep. It wakes the thread that leads.
    #[inline]
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    /// The progress thread is to move these while the program computes.
    pub fn progress_in_background(&self, operations: &'static dyn BackgroundWork) {
        self.background_work.get_or_init(|| operations);
    }

    /// Whether the caller is the thread that the rank's own [`waker`](Self::waker) wakes.
    #[inline(always)]
    pub fn is_led_by_this_thread(&self) -> bool {
        self.signal.is_leader()
    }

    /// Whether the caller is one of the threads that stand in for a program which computes.
    pub fn is_standing_in(&self) -> bool {
        let threads = [self.progress_thread.get(), self.signal.runner.get()];
        threads.into_iter().flatten().any(|it| it.id() == thread::current().id())
    }
}

impl Guard for Shared {
    type Link = HostLink;
    type Storage = HostStorage;

    #[inline(always)]
    fn with_engine<R>(&self, action: impl FnOnce(&mut HostEngine) -> R) -> R {
        let mut guard = self.guarded.lock();
        let Guarded { engine, alarm } = &mut *guard;
        let result = action(engine);
        if alarm.is_some() {
            self.check_alarm(engine, alarm);
        }
        guard.unlock();
        result
    }

    #[inline]
    fn is_own(&self, waker: &Waker) -> bool {
        waker.data() == self.waker.data()
    }

    #[inline]
    fn wake_waiter(&self) {
        self.signal.wake_waiter();
    }
}

impl Shared {
    #[cold]
    #[inline(never)]
    fn check_alarm(&self, engine: &mut HostEngine, alarm: &mut Option<Instant>) {
        if alarm.take_if(|alarm| engine.poll_at() < *alarm).is_some() {
            self.signal.poller.kick();
        }
    }
}
