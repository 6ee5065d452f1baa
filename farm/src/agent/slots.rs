//! A client's slots on this host, each with a number.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Host;
use crate::sync::lock;

/// A task has two pipes and a handle on its process, and may be fetching a file.
const FILES_OF_A_TASK: u64 = 4;
const OTHER_FILES: u64 = 64;
/// A task is often a shell with a pipeline, and its user has other processes.
const PROCESSES_OF_A_TASK: u64 = 4;

/// How many tasks at once this process's limits allow.
pub(super) fn capacity() -> u32 {
    let files = rlimit::Resource::NOFILE.get_hard().unwrap_or(0).saturating_sub(OTHER_FILES);
    let processes = rlimit::Resource::NPROC.get_soft().unwrap_or(0);
    (files / FILES_OF_A_TASK).min(processes / PROCESSES_OF_A_TASK).min(u32::MAX.into()) as u32
}

pub(super) struct Slots {
    /// It serves tasks in the order in which they came.
    turns: Semaphore,
    free: Mutex<BTreeSet<u32>>,
}

pub(super) struct Slot<'a> {
    pub(super) number: u32,
    slots: &'a Slots,
    _turn: SemaphorePermit<'a>,
}

impl Slots {
    pub(super) fn new(numbers: Range<u32>) -> Self {
        let free: BTreeSet<_> = numbers.take(Host::MAX_SLOTS as usize).collect();
        // If the limit cannot be raised, a task that runs out says so.
        let _ = rlimit::increase_nofile_limit(FILES_OF_A_TASK * free.len() as u64 + OTHER_FILES);
        Self { turns: Semaphore::new(free.len().max(1)), free: Mutex::new(free) }
    }

    /// The lowest that is free.
    pub(super) async fn take(&self) -> Option<Slot<'_>> {
        let turn = self.turns.acquire().await.ok()?;
        Some(Slot { number: lock(&self.free).pop_first()?, slots: self, _turn: turn })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.slots.free).insert(self.number);
    }
}
