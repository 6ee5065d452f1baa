//! The two threads that stand in for a program which computes.
//!
//! The *progress thread* looks in every few milliseconds. If nobody has served the engine since, it takes over the
//! poller until somebody does. It runs none of the program's code but wakers, so peers always hear from this rank.
//! The *request thread* runs the requests that are woken meanwhile. It is started when there first is one.

use std::mem::replace;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use convoke_core::transport::Guard;

use crate::biased::allow_bias;
use crate::rank::Shared;
use crate::threads::Passive;

/// How often the progress thread looks in; and how often when ranks have no core to spare for that.
pub(crate) const INTERVAL: Duration = Duration::from_millis(5);
pub(crate) const OVERSUBSCRIBED_INTERVAL: Duration = Duration::from_millis(25);
/// The same while there are requests; and while a window or a shared memory is open, since peers then wait for it.
const REQUEST_INTERVAL: Duration = Duration::from_millis(1);
/// That one doubles, up to the other, for as long as the program serves them itself: each look takes its core for a moment.
const SERVING_INTERVAL: Duration = Duration::from_micros(100);
/// With several threads it takes a while to make the lock cheap, which a job that ends within so many sleeps is spared.
const SLEEPS_BEFORE_BIAS: u32 = 20;

/// The progress thread's whole life.
pub(crate) fn make_progress(shared: &Arc<Shared>, interval: Duration) {
    let (_passive, signal, poller) = (Passive::new(), &shared.signal, &shared.signal.poller);
    let (mut refreshes, mut spins, mut sleeps) = (poller.refreshes.load(Relaxed), 0, 0u32);
    let (mut runner, mut serving_interval) = (None, SERVING_INTERVAL);
    thread::park_timeout(interval);
    while !shared.stopping.load(SeqCst) {
        let unserved = refreshes == poller.refreshes.load(Relaxed);
        let latest = poller.spins.load(Relaxed);
        let is_receiving = replace(&mut spins, latest) != latest;
        // A thread that leads comes back to the engine by itself, so each delegation to this one holds once.
        let is_delegated = match signal.leader.load(SeqCst) {
            0 => shared.delegated.load(SeqCst),
            _ => shared.delegated.swap(false, SeqCst),
        };
        let takes_over = !signal.asleep.load(SeqCst) && (unserved && !is_receiving || is_delegated);
        signal.is_away.store(takes_over, SeqCst);
        if takes_over {
            serving_interval = SERVING_INTERVAL;
            run_requests(shared, &mut runner);
            shared.sleep(&shared.stopping);
            shared.service();
            shared.look_for_stall();
            // Our own refresh counts as one.
            refreshes = refreshes.wrapping_add(1);
            continue;
        } else if unserved && is_receiving {
            // To sleep in the poller would cost each of the program's messages a doorbell.
            shared.service();
            run_requests(shared, &mut runner);
        }
        shared.is_parked.store(true, SeqCst);
        if signal.asleep.load(SeqCst) && !shared.stopping.load(SeqCst) {
            thread::park();
        }
        shared.is_parked.store(false, SeqCst);
        refreshes = poller.refreshes.load(Relaxed);
        sleeps = sleeps.saturating_add(1);
        if sleeps == SLEEPS_BEFORE_BIAS {
            allow_bias();
        }
        if !shared.stopping.load(SeqCst) && !shared.delegated.load(SeqCst) {
            thread::park_timeout(match shared.is_serving.load(Relaxed) {
                true => {
                    let next = (2 * serving_interval).min(REQUEST_INTERVAL);
                    replace(&mut serving_interval, next)
                }
                false if has_requests(shared) && interval == INTERVAL => REQUEST_INTERVAL,
                false => interval,
            });
        }
    }
    if let Some(runner) = runner {
        runner.thread().unpark();
        // A request's panic has been caught for its owner.
        let _ = runner.join();
    }
}

fn has_requests(shared: &Shared) -> bool {
    shared.executor.is_busy() || shared.background_work.get().is_some_and(|it| it.is_busy())
}

/// Has the requests that are due run.
fn run_requests(shared: &Arc<Shared>, runner: &mut Option<JoinHandle<()>>) {
    shared.background_work.get().into_iter().for_each(|operations| operations.advance());
    if !shared.executor.has_queued() {
        return;
    }
    if runner.is_none() {
        let own = shared.clone();
        let builder = thread::Builder::new().name("convoke-requests".into()).stack_size(8 << 20);
        *runner = builder
            .spawn(move || {
                own.signal.runner.get_or_init(thread::current);
                while !own.stopping.load(SeqCst) {
                    if !own.executor.run() {
                        let _passive = Passive::new();
                        thread::park();
                    }
                }
            })
            .ok();
    }
    match runner {
        Some(runner) => shared.signal.runner.get_or_init(|| runner.thread().clone()).unpark(),
        // The system has no room for another thread.
        None => _ = shared.executor.run(),
    }
}
