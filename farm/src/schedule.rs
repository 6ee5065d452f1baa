//! Which task runs where, and what becomes of one that has failed. It has no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::{Error, Outcome, Result, Settings, Status, Task, TaskId};

/// A task that has been on so many hosts when they were lost may be what kills them.
const LOSSES: u32 = 3;

/// What one host has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tally {
    /// As a hosts file says it.
    pub host: String,
    /// How many tasks it runs at once. 0 if it was never reached.
    pub slots: u32,
    /// The tries that it is running.
    pub running: u32,
    /// The tries that have succeeded.
    pub succeeded: u64,
    /// Those that have failed.
    pub failed: u64,
    /// The sum of their times.
    pub time: Duration,
    /// Why it was left out, or lost.
    pub trouble: Option<String>,
}

pub(crate) struct Pending {
    pub(crate) id: TaskId,
    pub(crate) task: Task,
    failures: u32,
    losses: u32,
    last_host: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    pub(crate) hosts: Vec<Tally>,
    retries: u32,
    halt_after: Option<u64>,
    submitted: u64,
    failures: u64,
    is_aborted: bool,
    /// Those that are to be tried again come first.
    queue: VecDeque<Pending>,
    pub(crate) unfinished: BTreeSet<TaskId>,
    pub(crate) finished: BTreeMap<TaskId, Outcome>,
}

impl Schedule {
    pub(crate) fn new(hosts: Vec<Tally>, settings: &Settings) -> Self {
        Self {
            hosts,
            retries: settings.retries,
            halt_after: settings.halt_after,
            ..Self::default()
        }
    }

    /// Fails if no task can start any more.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_aborted || self.halt_after.is_some_and(|most| self.failures >= most.max(1)) {
            return Err(Error::Halted);
        }
        let lost = |Tally { host, trouble, .. }: &Tally| {
            Some(Error::Unreachable { host: host.clone(), reason: trouble.clone()? })
        };
        let all: Option<Vec<_>> = self.hosts.iter().map(lost).collect();
        all.map_or(Ok(()), |all| Err(Error::NoHosts(all)))
    }

    pub(crate) fn submit(&mut self, task: Task) -> TaskId {
        self.submitted += 1;
        let id = TaskId(self.submitted);
        self.queue.push_back(Pending { id, task, failures: 0, losses: 0, last_host: None });
        self.unfinished.insert(id);
        id
    }

    /// Whether it has never had a slot.
    pub(crate) fn is_waiting(&self, id: TaskId) -> bool {
        self.queue.iter().any(|pending| pending.id == id && pending.last_host.is_none())
    }

    pub(crate) fn withdraw(&mut self, id: TaskId) {
        self.queue.retain(|pending| pending.id != id);
        self.unfinished.remove(&id);
    }

    /// The next task that can start, and its host: the emptiest, and if possible not the one that it failed on.
    pub(crate) fn next(&mut self) -> Option<(usize, Pending)> {
        let last_host = self.queue.front()?.last_host;
        if let Err(error) = self.check() {
            // Whoever submitted one that never ran is told instead.
            while let Some(Pending { id, failures, losses, .. }) =
                self.queue.pop_front_if(|pending| pending.last_host.is_some())
            {
                let status = match error {
                    Error::Halted => Status::Aborted,
                    _ => Status::Failed("no host is left to run it".into()),
                };
                self.finish(Outcome { tries: failures + losses, ..Outcome::blank(id, status) });
            }
            return None;
        }
        let free = self.hosts.iter().enumerate();
        let free = free.filter(|(_, host)| host.trouble.is_none() && host.running < host.slots);
        let (place, _) = free.min_by_key(|&(place, host)| {
            (Some(place) == last_host, host.running * crate::Host::MAX_SLOTS / host.slots)
        })?;
        self.hosts[place].running += 1;
        Some((place, Pending { last_host: Some(place), ..self.queue.pop_front()? }))
    }

    /// A try has ended, or its host has been lost.
    pub(crate) fn end(&mut self, place: usize, mut pending: Pending, ending: Result<Outcome>) {
        let tries = pending.failures + pending.losses + 1;
        self.hosts[place].running -= 1;
        let (outcome, goes_again) = match ending {
            Ok(outcome) => {
                let (host, has_failed) = (&mut self.hosts[place], !outcome.status.is_success());
                *(if has_failed { &mut host.failed } else { &mut host.succeeded }) += 1;
                host.time = host.time.saturating_add(outcome.time);
                pending.failures += u32::from(has_failed);
                let is_worth_it = has_failed && outcome.status != Status::Aborted;
                (outcome, is_worth_it && pending.failures <= self.retries)
            }
            Err(error) => {
                self.lose(place, error);
                pending.losses += 1;
                let status = match self.is_aborted {
                    true => Status::Aborted,
                    false => Status::Failed("its host was lost".into()),
                };
                let host = self.hosts[place].host.clone();
                (Outcome { host, ..Outcome::blank(pending.id, status) }, pending.losses < LOSSES)
            }
        };
        if goes_again && self.check().is_ok() {
            self.queue.push_front(pending);
        } else {
            self.finish(Outcome { tries, ..outcome });
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        self.failures += u64::from(!outcome.status.is_success());
        self.unfinished.remove(&outcome.id);
        self.finished.insert(outcome.id, outcome);
    }

    pub(crate) fn lose(&mut self, place: usize, error: Error) {
        if let (Error::Unreachable { reason, .. }, false) = (error, self.is_aborted) {
            self.hosts[place].trouble.get_or_insert(reason);
        }
    }

    pub(crate) fn abort(&mut self) {
        self.is_aborted = true;
    }
}
