//! Which task runs where, and what becomes of one that has failed. It has no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::attempt::Ending;
use crate::{Error, Outcome, Result, Settings, Status, Task, TaskId};

/// A task that has been on so many hosts when they were lost may be what kills them. For its last try it has
/// a host to itself, so that those that merely ran beside it get through.
const LOSSES: u32 = 3;
/// So many tasks may wait for another host before they hold up those behind them.
const PASSED_OVER: usize = 64;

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
    /// The tries that were made again, because a task changed a sent file while they shared it.
    pub repeats: u64,
    /// Why it was left out, or is lost.
    pub trouble: Option<String>,
    /// How often it has been lost, and why it was the last time.
    #[doc(hidden)]
    pub losses: (u32, String),
    /// Where its tasks start, if a farm from another directory is copying files to the one that was asked for.
    pub fallback_workdir: Option<PathBuf>,
}

pub(crate) struct Pending {
    pub(crate) id: TaskId,
    pub(crate) task: Task,
    failures: u32,
    losses: u32,
    /// The hosts that it has been started on.
    tried: BTreeSet<usize>,
}

impl Pending {
    fn runs_alone(&self) -> bool {
        self.losses + 1 == LOSSES
    }
}

#[derive(Default)]
pub(crate) struct Schedule {
    pub(crate) hosts: Vec<Tally>,
    /// Those that are lost, and still waited for.
    awaited: BTreeSet<usize>,
    /// Those that one task has to itself.
    reserved: BTreeSet<usize>,
    queues_ahead: bool,
    retries: u32,
    halt_after: Option<u64>,
    submitted: u64,
    failures: u64,
    is_aborted: bool,
    /// The oldest is first, so those that are to be tried again come before the rest.
    queue: BTreeMap<TaskId, Pending>,
    pub(crate) unfinished: BTreeSet<TaskId>,
    pub(crate) finished: BTreeMap<TaskId, Outcome>,
}

impl Schedule {
    pub(crate) fn new(hosts: Vec<Tally>, settings: &Settings) -> Self {
        Self {
            hosts,
            queues_ahead: settings.queues_ahead,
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
        all.filter(|_| self.awaited.is_empty()).map_or(Ok(()), |all| Err(Error::NoHosts(all)))
    }

    pub(crate) fn submit(&mut self, task: Task) -> TaskId {
        self.submitted += 1;
        let id = TaskId(self.submitted);
        self.queue.insert(id, Pending { id, task, failures: 0, losses: 0, tried: BTreeSet::new() });
        self.unfinished.insert(id);
        id
    }

    /// Whether it has never had a slot.
    pub(crate) fn is_waiting(&self, id: TaskId) -> bool {
        self.queue.get(&id).is_some_and(|pending| pending.tried.is_empty())
    }

    pub(crate) fn withdraw(&mut self, id: TaskId) {
        self.queue.remove(&id);
        self.unfinished.remove(&id);
    }

    /// The next task that can start, and its host.
    pub(crate) fn next(&mut self) -> Option<(usize, Pending)> {
        self.queue.first_key_value()?;
        if let Err(error) = self.check() {
            let status = match error {
                Error::Halted => Status::Aborted,
                _ => Status::Failed("no host is left to run it".into()),
            };
            // Whoever submitted one that never ran is told instead.
            let begun = self.queue.extract_if(.., |_, pending| !pending.tried.is_empty());
            for (id, Pending { failures, losses, .. }) in begun.collect::<Vec<_>>() {
                self.finish(Outcome {
                    tries: failures + losses,
                    ..Outcome::blank(id, status.clone())
                });
            }
            return None;
        }
        let mut closed = self.reserved.clone();
        let mut first = self.queue.values().take(PASSED_OVER);
        let (place, id) = first.find_map(|pending| {
            let place = self.host_for(pending, &closed)?;
            // One that is to run alone waits for the host to empty.
            let waits =
                pending.runs_alone() && self.hosts[place].running > 0 && closed.insert(place);
            (!waits).then_some((place, pending.id))
        })?;
        let mut pending = self.queue.remove(&id)?;
        pending.tried.insert(place);
        self.reserved.extend(pending.runs_alone().then_some(place));
        self.hosts[place].running += 1;
        Some((place, pending))
    }

    /// The emptiest with a free slot. A task waits for a host that it has not been on, if there is one:
    /// a host on which everything fails at once is always the first to be free.
    fn host_for(&self, Pending { tried, .. }: &Pending, closed: &BTreeSet<usize>) -> Option<usize> {
        let alive = || self.hosts.iter().enumerate().filter(|(_, host)| host.trouble.is_none());
        let has_tried_all = alive().all(|(place, _)| tried.contains(&place));
        let fit = alive().filter(|(place, _)| has_tried_all || !tried.contains(place));
        let free = fit.filter(|(place, host)| {
            host.running < host.slots << u32::from(self.queues_ahead) && !closed.contains(place)
        });
        Some(free.min_by_key(|(_, host)| host.running * crate::Host::MAX_SLOTS / host.slots)?.0)
    }

    /// A try has ended, or its host has been lost.
    pub(crate) fn end(&mut self, place: usize, mut pending: Pending, ending: Ending) {
        let tries = pending.failures + pending.losses + 1;
        self.hosts[place].running -= 1;
        self.reserved.remove(&place);
        let (outcome, goes_again) = match ending {
            Ending::Done(outcome) => {
                let (host, has_failed) = (&mut self.hosts[place], !outcome.status.is_success());
                *(if has_failed { &mut host.failed } else { &mut host.succeeded }) += 1;
                host.time = host.time.saturating_add(outcome.time);
                pending.failures += u32::from(has_failed);
                let is_worth_it = has_failed && outcome.status != Status::Aborted;
                (*outcome, is_worth_it && pending.failures <= self.retries)
            }
            // If it cannot start any more, `next` says so.
            Ending::Void | Ending::Disturbed => {
                self.hosts[place].repeats += u64::from(matches!(ending, Ending::Disturbed));
                return drop(self.queue.insert(pending.id, pending));
            }
            Ending::Lost => {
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
            self.queue.insert(pending.id, pending);
        } else {
            self.finish(Outcome { tries, ..outcome });
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        self.failures += u64::from(!outcome.status.is_success());
        self.unfinished.remove(&outcome.id);
        self.finished.insert(outcome.id, outcome);
    }

    /// Tasks wait for it, if it had been reached, until it is given up.
    pub(crate) fn lose(&mut self, place: usize, error: Error) {
        if let (Error::Unreachable { reason, .. }, false) = (error, self.is_aborted) {
            let host = &mut self.hosts[place];
            (host.losses, host.trouble) = ((host.losses.0 + 1, reason.clone()), Some(reason));
            self.awaited.extend((host.slots > 0).then_some(place));
        }
    }

    pub(crate) fn give_up(&mut self, place: usize) {
        self.awaited.remove(&place);
    }

    pub(crate) fn regain(&mut self, place: usize) {
        self.awaited.remove(&place);
        self.hosts[place].trouble = None;
    }

    pub(crate) fn abort(&mut self) {
        self.is_aborted = true;
    }
}
