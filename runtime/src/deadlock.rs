//! A host's part in finding a deadlock: whether anything but a peer could wake the program, and
//! the report.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use convoke_core::internals::{Machine, UNPOLLED};
use convoke_core::transport::Guard;
use convoke_core::{Error, Rank};

use crate::rank::Shared;
use crate::threads::{Borrowers, Passive};
use crate::{Company, warn};

/// The holders of a rank's signal: the rank, its waker and its executor.
const OWN_SIGNALS: usize = 3;
/// Time for the other ranks of a deadlock to report, before this one's failure ends the job.
const REPORT_TIME: Duration = Duration::from_millis(400);
/// The waits that a deadlocked rank lists, and the messages.
const REPORTED: usize = 8;

/// One wait of the thread that leads.
pub(crate) struct Watch<'a> {
    shared: &'a Shared,
    company: Company,
    passive: Option<Passive>,
    borrowers: Borrowers,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(shared: &'a Shared, company: Company) -> Self {
        Self { shared, company, passive: None, borrowers: Borrowers::default() }
    }

    /// A rank is not stuck while there is a thread that might wake it, or send in its name.
    pub(crate) fn is_deadlocked(&mut self, has_slept: bool) -> bool {
        let Shared { signal, waker, executor, leads_program, .. } = self.shared;
        self.shared.with_engine(|engine| {
            let mut machine = engine.machine();
            let is_stuck = has_slept && machine.is_stuck() && !executor.has_queued();
            self.passive = is_stuck.then(|| self.passive.take().unwrap_or_else(Passive::new));
            let mut is_alone = || {
                let waiters = executor.is_stuck(machine.wakers(), waker);
                waiters.is_some_and(|waiters| Arc::strong_count(signal) == OWN_SIGNALS + waiters)
                    && match self.company {
                        Company::Program => true,
                        Company::Enclosed => {
                            leads_program.load(SeqCst) && self.borrowers.are_blocked(false)
                        }
                        Company::Everybody => self.borrowers.are_blocked(true),
                    }
            };
            let is_idle =
                is_stuck && (is_alone() || Passive::is_everybody()) && !signal.woken.load(SeqCst);
            machine.look_for_deadlock(is_idle)
        })
    }

    #[cold]
    pub(crate) fn report(&self) {
        self.shared.is_deadlocked.store(true, SeqCst);
        self.shared
            .with_engine(|engine| report(engine.rank(), &mut engine.machine()))
            .iter()
            .for_each(warn);
        self.shared.rouse_progress_thread();
        thread::sleep(REPORT_TIME);
    }
}

/// What a deadlocked rank waits for, and what it has instead, as lines.
fn report(rank: Rank, machine: &mut Machine<'_>) -> Vec<String> {
    let (mut lines, mut unpolled, mut waits) = (Vec::new(), Vec::new(), 0);
    machine.transfers(&mut |transfer, is_unpolled| {
        waits += usize::from(!is_unpolled);
        match is_unpolled {
            true if unpolled.len() < REPORTED => {
                unpolled.push(format!("has started to {transfer}, {UNPOLLED}"))
            }
            false if waits <= REPORTED => lines.push(format!("waits to {transfer}")),
            _ => {}
        }
    });
    machine.region_waits(&mut |lock, peer| {
        waits += 1;
        lines.extend((waits <= REPORTED).then(|| match (lock, peer) {
            (Some(lock), Some(peer)) => format!(
                "waits for lock {lock} of a window or shared memory, which rank {peer} keeps"
            ),
            (_, Some(peer)) => format!(
                "waits behind an operation on the window of rank {peer} that is no longer polled"
            ),
            (_, None) => "waits for a window or shared memory".into(),
        }));
    });
    match waits - lines.len() {
        0 if lines.is_empty() => lines.push("waits for a future that nothing will wake".into()),
        0 => {}
        more => lines.push(format!("waits for {more} more operations")),
    }
    lines.append(&mut unpolled);
    let unreceived = machine.unreceived().take(REPORTED);
    lines.extend(unreceived.map(|error| match error {
        Error::Unreceived { from, tag, .. } => {
            format!("has not asked for a message from rank {from} with tag {tag}")
        }
        other => format!("has a message left over, as if {other}"),
    }));
    lines.iter().map(|line| format!("deadlock: rank {rank} {line}")).collect()
}
