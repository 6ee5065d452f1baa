//! Work that is a request of the core's, and so runs in the rank's executor.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::progress::notify;
use crate::error::Result;
use crate::rank::rank;
use crate::status::Outcome;
use crate::sync::lock;

/// It is never polled from the table, since that would run other tasks, and their callbacks, under the table's lock.
pub(crate) struct Task {
    result: Arc<OnceLock<Outcome>>,
    _running: Option<convoke::Request<()>>,
}

/// How a task's body tells of its end.
pub(crate) struct Ending(Arc<OnceLock<Outcome>>);

impl Task {
    pub(crate) fn new() -> (Self, Ending) {
        let result = Arc::new(OnceLock::new());
        (Self { result: result.clone(), _running: None }, Ending(result))
    }

    pub(crate) fn with(self, running: convoke::Request<()>) -> Self {
        Self { _running: Some(running), ..self }
    }

    pub(super) fn result(&self) -> Option<Outcome> {
        self.result.get().cloned()
    }
}

impl Ending {
    pub(crate) fn end(self, result: Result<()>) -> convoke::Result<()> {
        self.end_with(Outcome::of(result))
    }

    pub(crate) fn end_with(self, outcome: Outcome) -> convoke::Result<()> {
        self.0.get_or_init(|| outcome);
        notify();
        Ok(())
    }
}

/// The tasks that wait for the program to make a call.
static DEFERRED: Mutex<Vec<Waker>> = Mutex::new(Vec::new());
static HAS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Polls `body` only within the program's own calls, if it `has_callbacks` and the program expects no threads.
pub(crate) async fn on_programs_thread<T>(has_callbacks: bool, body: impl Future<Output = T>) -> T {
    let mut body = pin!(body);
    poll_fn(|cx| {
        if !has_callbacks || rank().expects_threads.load(Relaxed) || !rank().driver.is_standing_in()
        {
            return body.as_mut().poll(cx);
        }
        lock(&DEFERRED).push(cx.waker().clone());
        HAS_DEFERRED.store(true, Release);
        // The program may have begun to wait meanwhile.
        notify();
        Poll::Pending
    })
    .await
}

#[inline(always)]
pub(super) fn resume_deferred() {
    if HAS_DEFERRED.load(Relaxed) && HAS_DEFERRED.swap(false, Acquire) {
        std::mem::take(&mut *lock(&DEFERRED)).into_iter().for_each(Waker::wake);
    }
}
