//! How a thread blocks on a rank.
//!
//! The first to do so *leads*: it spins on the link and then sleeps in the poller, so that a message passes through no
//! other thread. Any other thread serves the engine for a moment, and then parks until it is woken.

use std::mem::replace;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use convoke_core::transport::Guard;
use convoke_core::{Error, Instant, Result};

use crate::biased::this_thread;
use crate::cores::at_home;
use crate::deadlock::Watch;
use crate::rank::Shared;
use crate::signal::Signal;
use crate::spin::{Advice, ShortSleeps, timed_yield};
use crate::threads::OtherThreads;

/// How long a thread that does not lead serves the engine itself.
const FOLLOWERS_SPIN: Duration = Duration::from_micros(100);

type Step<'a> = &'a mut dyn FnMut(&mut Context<'_>) -> Poll<()>;

/// Calls `poll` until it is ready.
pub(crate) fn block(shared: &Shared, poll: Step<'_>, others: OtherThreads) -> Result<()> {
    let signal = &shared.signal;
    if let Some(waker) = shared.fiber() {
        while poll(&mut Context::from_waker(waker)).is_pending() {
            shared.delegate();
            convoke_fiber::suspend();
        }
        return Ok(());
    } else if signal.is_leader() {
        // The first poll sees all that has happened, so a wake-up from before it would only cause a second.
        take_wake_up(signal);
        let outcome = lead(shared, poll, others);
        // A wake-up that was meant for the enclosing future may have been taken here.
        signal.woken.store(true, Relaxed);
        return outcome;
    } else if signal.leader.compare_exchange(0, this_thread(), SeqCst, SeqCst).is_err() {
        follow(shared, poll);
        return Ok(());
    }
    let _leading = Leading::new(shared);
    shared.leads_program.store(others == OtherThreads::None, Relaxed);
    lead(shared, poll, others)
}

pub(crate) fn lead_for_good(shared: &Shared) {
    shared.signal.leader.store(this_thread(), SeqCst);
    std::mem::forget(Leading::new(shared));
}

struct Leading<'a>(&'a Shared);

impl<'a> Leading<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.prefer_this_thread();
        shared.with_engine(|engine| engine.link().patience().owns_thread = true);
        Self(shared)
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.0.with_engine(|engine| engine.link().patience().owns_thread = false);
        }
        self.0.signal.leader.store(0, SeqCst);
    }
}

fn lead(shared: &Shared, poll: Step<'_>, others: OtherThreads) -> Result<()> {
    let mut polled = Instant::ZERO;
    while poll(&mut Context::from_waker(&shared.waker)).is_pending() {
        if shared.is_deadlocked.load(Relaxed) {
            return Err(Error::Deadlock);
        }
        polled = idle(shared, polled, others)?;
        shared.executor.run();
    }
    // The program may have ignored the error, and ended with no further wait.
    let is_program = others == OtherThreads::None;
    if is_program && shared.is_deadlocked.load(Relaxed) { Err(Error::Deadlock) } else { Ok(()) }
}

#[inline]
fn take_wake_up(signal: &Signal) -> bool {
    signal.woken.load(Relaxed) && signal.woken.swap(false, SeqCst)
}

/// Serves the engine until the rank is woken. It was last polled from `polled` on; returns the same for the next poll.
fn idle(shared: &Shared, polled: Instant, others: OtherThreads) -> Result<Instant> {
    let signal = &shared.signal;
    let mut advice = shared.with_engine(|engine| engine.link().patience().begin_wait(polled));
    let (mut now, mut has_slept, mut watch) = (polled, false, Watch::new(shared, others));
    let mut short_sleeps = ShortSleeps::default();
    // Another wait may have taken the wake-up that came with a request.
    while !(take_wake_up(signal) || shared.executor.has_queued()) {
        match advice {
            Advice::Spin => shared.with_engine(|engine| {
                if engine.poll_at() != Instant::ZERO {
                    engine.link().await_news();
                }
            }),
            Advice::Yield => {
                let took = timed_yield();
                shared.with_engine(|engine| engine.link().patience().note_yield(took));
            }
            Advice::Sleep => {
                signal.asleep.store(true, SeqCst);
                let sleep = || shared.sleep(&signal.woken);
                shared.oversubscribed_place.map_or_else(sleep, |place| at_home(place, sleep));
                signal.asleep.store(false, SeqCst);
            }
        }
        let slept = advice == Advice::Sleep;
        shared.service_and(|engine| {
            let patience = engine.link().patience();
            if !slept || short_sleeps.are_frequent(patience.nanos_since(now)) {
                advice = patience.advice();
            }
            now = patience.now();
        });
        if slept && watch.is_deadlocked(replace(&mut has_slept, true)) {
            watch.report();
            return Err(Error::Deadlock);
        }
    }
    if shared.is_parked.load(SeqCst) {
        shared.wake_progress_thread();
    }
    Ok(now)
}

struct Follower {
    thread: Thread,
    woken: AtomicBool,
}

impl Wake for Follower {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.thread.unpark();
    }
}

fn follow(shared: &Shared, poll: Step<'_>) {
    let follower = Arc::new(Follower { thread: thread::current(), woken: false.into() });
    let waker = Waker::from(follower.clone());
    while poll(&mut Context::from_waker(&waker)).is_pending() {
        let since = std::time::Instant::now();
        while !follower.woken.swap(false, SeqCst) {
            if since.elapsed() < FOLLOWERS_SPIN {
                thread::yield_now();
                shared.service();
                shared.executor.run();
            } else {
                shared.delegate();
                thread::park();
            }
        }
    }
}
