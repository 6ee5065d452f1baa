//! Moving all that is in progress, and blocking until something has happened.

use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, Waker};

use convoke::endpoint::Caller;
use convoke_core::internals::{AfterPoll, untyped};
use convoke_core::transport::Driver;
use convoke_runtime::{BackgroundWork, OtherThreads};

use super::table::{TRANSFERS, Table};
use super::{task, with_table};
use crate::error::Result;
use crate::p2p::end_burst;
use crate::rank::{Rank, joined, rank};
use crate::sync::lock;

/// How often a wait goes back and forth between what it waits for and the link, before the driver may let it sleep.
const ROUNDS: usize = 16;

/// The threads that wait for a request and do not lead. The rank's own waker is for the one that does.
static FOLLOWERS: Mutex<Vec<Waker>> = Mutex::new(Vec::new());
static HAS_FOLLOWERS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn caller(waker: &Waker, after_poll: AfterPoll) -> Caller<'_> {
    Caller { after_poll, ..Caller::new(waker) }
}

/// The caller is about to look at a request, and is to be woken when any changes.
#[inline]
pub(crate) fn listen(waker: &Waker) {
    if waker.data() != rank().driver.waker().data() {
        let followers = &mut *lock(&FOLLOWERS);
        followers
            .extend((!followers.iter().any(|known| known.will_wake(waker))).then(|| waker.clone()));
        HAS_FOLLOWERS.store(true, SeqCst);
    }
}

/// A request has changed.
pub(crate) fn notify() {
    joined().into_iter().for_each(|rank| rank.driver.waker().wake_by_ref());
    if HAS_FOLLOWERS.load(SeqCst) {
        let followers = &mut *lock(&FOLLOWERS);
        HAS_FOLLOWERS.store(false, SeqCst);
        followers.drain(..).for_each(Waker::wake);
    }
}

/// Polls the sends and receives that can go on, and returns whether there were any.
#[inline]
fn advance_transfers() -> bool {
    TRANSFERS.load(Relaxed) > 0 && advance_woken()
}

fn advance_woken() -> bool {
    let (were_any, has_ended) = with_table(Table::poll_woken);
    if has_ended {
        notify();
    }
    if were_any {
        rank().endpoint().flush();
    }
    were_any
}

/// Polls all that can go on without the link being read, and returns whether there was any.
#[inline(always)]
pub(crate) fn keep_moving() -> bool {
    end_burst();
    task::resume_deferred();
    advance_transfers()
        | joined().and_then(|rank| rank.driver.executor()).is_some_and(|executor| executor.run())
}

/// Also reads the link, for some microseconds if it `may_wait`. Returns whether anything has happened.
pub(crate) fn move_on(may_wait: bool) -> bool {
    let Some(endpoint) = joined().map(|rank| rank.endpoint()) else { return false };
    keep_moving() || {
        let has_news = endpoint.progress(may_wait);
        endpoint.flush();
        keep_moving() | has_news
    }
}

/// Deals with what has come by now, and does not wait.
pub(crate) fn catch_up() {
    (0..ROUNDS).all(|_| move_on(false));
}

/// A test has found nothing, and is likely to be made again at once.
pub(crate) fn give_way() {
    if joined().is_some_and(|rank| untyped::is_oversubscribed(&rank.job)) {
        std::thread::yield_now();
    }
}

/// Calls `step` until it is ready, and moves all else meanwhile.
#[inline]
pub(crate) fn block<T>(step: impl FnMut(&Waker) -> Poll<T>) -> Result<T> {
    block_with(|| move_on(true), step)
}

/// `move_others` returns whether anything has happened.
#[inline]
fn block_with<T>(move_others: fn() -> bool, mut step: impl FnMut(&Waker) -> Poll<T>) -> Result<T> {
    let mut value = None;
    block_on(move_others, &mut |waker| step(waker).map(|ready| value = Some(ready)))?;
    Ok(value.expect("blocking ends when the step is ready"))
}

fn block_on(move_others: fn() -> bool, step: &mut dyn FnMut(&Waker) -> Poll<()>) -> Result<()> {
    let rank = joined().ok_or_else(crate::rank::not_running)?;
    let mut poll = |cx: &mut Context<'_>| {
        for _ in 0..ROUNDS {
            let outcome = step(cx.waker());
            if outcome.is_ready() || !move_others() {
                rank.endpoint().flush();
                return outcome;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    };
    let others =
        if rank.has_threads.load(Relaxed) { OtherThreads::All } else { OtherThreads::None };
    if !rank.is_measured {
        return Ok(rank.driver.block_among(others, &mut poll)?);
    }
    // That endpoint times its own waits.
    let mut result = Ok(());
    rank.endpoint().block(&mut |_| {
        Poll::Ready(rank.driver.block_among(others, &mut poll)).map(|it| result = it)
    })?;
    Ok(result?)
}

/// Waits for operations of the core's.
#[inline]
pub(crate) fn complete<T>(operations: impl Future<Output = convoke::Result<T>>) -> Result<T> {
    complete_in_place(pin!(operations))
}

/// The same with no copy of them.
#[inline(always)]
pub(crate) fn complete_in_place<T>(
    mut operations: Pin<&mut impl Future<Output = convoke::Result<T>>>,
) -> Result<T> {
    keep_moving();
    // On an oversubscribed host they are seldom ready at once, and a poll in vain keeps another rank waiting.
    let is_plain = |rank: &&Rank| !rank.is_measured && !untyped::is_oversubscribed(&rank.job);
    if let Some(rank) = joined().filter(|rank| rank.driver.is_led_by_this_thread()).filter(is_plain)
    {
        match operations.as_mut().poll(&mut Context::from_waker(rank.driver.waker())) {
            Poll::Ready(Ok(value)) => return Ok(value),
            Poll::Ready(Err(error)) => return Err(error.into()),
            Poll::Pending => {}
        }
    }
    await_rest(operations)
}

/// Each poll of theirs reads the link, so nothing else need.
#[inline(never)]
fn await_rest<T>(
    mut operations: Pin<&mut (dyn Future<Output = convoke::Result<T>> + '_)>,
) -> Result<T> {
    Ok(block_with(keep_moving, |waker| operations.as_mut().poll(&mut Context::from_waker(waker)))??)
}

/// The table's sends and receives, as the progress thread sees them.
pub(crate) struct Transfers;

impl BackgroundWork for Transfers {
    fn is_busy(&self) -> bool {
        TRANSFERS.load(Relaxed) > 0
    }

    fn advance(&self) {
        while advance_transfers() {}
    }
}
