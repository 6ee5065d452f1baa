//! A host's part in finding a deadlock: whether anything but a peer could wake the program, and
//! the report.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use convoke_core::Rank;
use convoke_core::internals::Machine;
use convoke_core::transport::Guard;

use crate::rank::Shared;
use crate::threads::{Borrowers, Passive};
use crate::{OtherThreads, warn};

/// The holders of a rank's signal: the rank, its waker and its executor.
const OWN_SIGNALS: usize = 3;
/// Time for the other ranks of a deadlock to report, before this one's failure ends the job.
const REPORT_TIME: Duration = Duration::from_millis(400);
/// One wait of the thread that leads.
pub(crate) struct Watch<'a> {
    shared: &'a Shared,
    others: OtherThreads,
    passive: Option<Passive>,
    borrowers: Borrowers,
    /// The engine has been told that the program only waits.
    is_idle: bool,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(shared: &'a Shared, others: OtherThreads) -> Self {
        Self { shared, others, passive: None, borrowers: Borrowers::default(), is_idle: false }
    }

    /// A rank is not stuck while there is a thread that might wake it, or send in its name.
    pub(crate) fn is_deadlocked(&mut self, has_slept: bool) -> bool {
        let Shared { signal, waker, executor, leads_program, .. } = self.shared;
        let (is_deadlocked, is_idle) = self.shared.with_engine(|engine| {
            let mut machine = engine.machine();
            let is_stuck = has_slept && machine.is_stuck() && !executor.has_queued();
            self.passive = is_stuck.then(|| self.passive.take().unwrap_or_else(Passive::new));
            let mut is_alone = || {
                let waiters = executor.is_stuck(machine.wakers(), waker);
                waiters.is_some_and(|waiters| Arc::strong_count(signal) == OWN_SIGNALS + waiters)
                    && match self.others {
                        OtherThreads::None => true,
                        OtherThreads::Borrowing => {
                            leads_program.load(SeqCst) && self.borrowers.are_blocked(false)
                        }
                        OtherThreads::All => self.borrowers.are_blocked(true),
                    }
            };
            let is_idle =
                is_stuck && (is_alone() || Passive::is_everybody()) && !signal.woken.load(SeqCst);
            (machine.look_for_deadlock(is_idle), is_idle)
        });
        if std::mem::replace(&mut self.is_idle, is_idle) != is_idle {
            self.shared.note_busy(!is_idle);
        }
        self.shared.look_for_stall();
        is_deadlocked
    }

    #[cold]
    pub(crate) fn report(&self) {
        self.shared.is_deadlocked.store(true, SeqCst);
        self.shared
            .with_engine(|engine| report(engine.rank(), &mut engine.machine()))
            .iter()
            .for_each(warn);
        self.shared.wake_progress_thread();
        thread::sleep(REPORT_TIME);
    }
}

impl Drop for Watch<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_idle && !thread::panicking() {
            self.shared.note_busy(true);
            self.shared.look_for_stall();
        }
    }
}

fn report(rank: Rank, machine: &mut Machine<'_>) -> Vec<String> {
    let mut lines = machine.waits();
    if !lines.iter().any(|line| line.starts_with("waits")) {
        lines.insert(0, "waits for a future that nothing will wake".into());
    }
    lines.iter().map(|line| format!("deadlock: rank {rank} {line}")).collect()
}
