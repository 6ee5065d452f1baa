//! Dividing a rank's time into computing and waiting.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A launched process is one rank, and `overlap` must reach this from another thread.
static STOPWATCH: Mutex<Option<Stopwatch>> = Mutex::new(None);

/// What the rank is doing.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    /// An operation is being polled.
    pub(super) is_polling: bool,
    /// The program has yielded to its executor.
    pub(super) is_suspended: bool,
    /// Started and not complete.
    pub(super) operations: i64,
    /// Calls of `wait` that have not returned.
    pub(super) blocks: i64,
    /// Closures that `overlap` is running.
    pub(super) overlaps: i64,
}

impl Activity {
    /// A program that is suspended with no operation in progress awaits something of its own.
    fn is_waiting(self) -> bool {
        self.overlaps == 0
            && (self.is_polling || self.blocks > 0 || self.is_suspended && self.operations > 0)
    }
}

struct Stopwatch {
    activity: Activity,
    since: Instant,
    computing: Duration,
    waiting: Duration,
}

impl Stopwatch {
    fn lap(&mut self) {
        let now = Instant::now();
        let total =
            if self.activity.is_waiting() { &mut self.waiting } else { &mut self.computing };
        *total += now - std::mem::replace(&mut self.since, now);
    }
}

fn lock() -> MutexGuard<'static, Option<Stopwatch>> {
    STOPWATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn start() {
    let (activity, computing, waiting) = Default::default();
    *lock() = Some(Stopwatch { activity, since: Instant::now(), computing, waiting });
}

/// Does nothing unless the stopwatch runs.
pub(super) fn note(change: impl FnOnce(&mut Activity)) {
    if let Some(stopwatch) = &mut *lock() {
        let mut activity = stopwatch.activity;
        change(&mut activity);
        if activity.is_waiting() != stopwatch.activity.is_waiting() {
            stopwatch.lap();
        }
        stopwatch.activity = activity;
    }
}

/// The time spent computing, and waiting.
pub(super) fn stop() -> (Duration, Duration) {
    lock().take().map_or_else(Default::default, |mut stopwatch| {
        stopwatch.lap();
        (stopwatch.computing, stopwatch.waiting)
    })
}
