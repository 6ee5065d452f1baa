//! A host's part in finding a deadlock: whether anything but a peer could wake the program, and
//! the report.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use convoke_core::internals::Machine;
use convoke_core::{Error, Rank};

/// The waits that a deadlocked rank lists, and the messages.
const REPORTED: usize = 8;

static PASSIVE: AtomicUsize = AtomicUsize::new(0);

/// Counts its thread among those that do nothing unless a frame comes: helpers, and stuck ranks.
pub(crate) struct Passive(());

impl Passive {
    pub(crate) fn new() -> Self {
        PASSIVE.fetch_add(1, SeqCst);
        Self(())
    }

    /// Whether all of the process's threads are. Then nobody is left to use a waker, whoever has it.
    pub(crate) fn is_everybody() -> bool {
        num_threads::num_threads().is_some_and(|threads| threads.get() == PASSIVE.load(SeqCst))
    }
}

impl Drop for Passive {
    fn drop(&mut self) {
        PASSIVE.fetch_sub(1, SeqCst);
    }
}

/// What a deadlocked rank waits for, and what it has instead, as lines.
pub(crate) fn report(rank: Rank, machine: &mut Machine<'_>) -> Vec<String> {
    let mut lines: Vec<_> =
        machine.waits().take(REPORTED).map(|wait| format!("waits to {wait}")).collect();
    let mut waits = machine.waits().count();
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
    let unreceived = machine.unreceived().take(REPORTED);
    lines.extend(unreceived.map(|error| match error {
        Error::Unreceived { from, tag, .. } => {
            format!("has not asked for a message from rank {from} with tag {tag}")
        }
        other => format!("has a message left over, as if {other}"),
    }));
    lines.iter().map(|line| format!("deadlock: rank {rank} {line}")).collect()
}
