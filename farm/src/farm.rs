//! The blocking calls of a farm, in front of the thread that serves its sessions.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::schedule::{Pending, Schedule};
use crate::session::Session;
use crate::{Error, Host, Outcome, Result, Settings, Tally, Task, TaskId, attempt, lock};

/// Hosts with slots, each of which takes the next task when it is free.
///
/// Its methods block, and threads may share it. An outcome is kept until it has been waited for. Dropping
/// the farm aborts it.
pub struct Farm {
    shared: Arc<Shared>,
    /// The thread ends when the sender is dropped.
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    schedule: Mutex<Schedule>,
    changed: Condvar,
    /// Tries and their hosts, in order. The runtime keeps none between what different threads spawn.
    starting: Mutex<VecDeque<(usize, Pending)>>,
    /// For each host that was reached.
    sessions: Vec<Option<Session>>,
    runtime: Handle,
}

impl Shared {
    /// Starts what can start after the `change`.
    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut Schedule) -> R) -> R {
        let mut schedule = lock(&self.schedule);
        let result = change(&mut schedule);
        self.start_tasks(schedule);
        self.changed.notify_all();
        result
    }

    fn start_tasks(self: &Arc<Self>, mut schedule: MutexGuard<'_, Schedule>) {
        while let Some(next) = schedule.next() {
            lock(&self.starting).push_back(next);
            let this = self.clone();
            self.runtime.spawn(async move {
                let Some((place, pending)) = lock(&this.starting).pop_front() else { return };
                let slots = lock(&this.schedule).queued_slots(place);
                let session = this.sessions[place].as_ref().expect("a host with slots was reached");
                let ending = attempt::run(session, pending.id, &pending.task, slots).await;
                {
                    let mut schedule = lock(&this.schedule);
                    schedule.end(place, pending, ending);
                    this.start_tasks(schedule);
                }
                // The slot's next task goes out first, since the threads that wait may take this one's core.
                tokio::task::yield_now().await;
                this.changed.notify_all();
            });
        }
    }

    fn wait_until(&self, holds: impl Fn(&Schedule) -> bool) -> MutexGuard<'_, Schedule> {
        let waited = self.changed.wait_while(lock(&self.schedule), |schedule| !holds(schedule));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    async fn open(settings: Settings) -> Arc<Self> {
        let hosts = if settings.hosts.is_empty() { &[Host::HERE] } else { &settings.hosts[..] };
        let (mut tallies, mut sessions) = (Vec::new(), Vec::new());
        for (host, opened) in hosts.iter().zip(Session::open_all(hosts, &settings).await) {
            let slots = |session: &Session| settings.slots.unwrap_or(host.slots(session.cores));
            let slots =
                opened.as_ref().map_or(0, |session| slots(session).clamp(1, Host::MAX_SLOTS));
            tallies.push(Tally { host: host.to_string(), slots, ..Tally::default() });
            sessions.push(opened);
        }
        // Three pipes for each host, and for each slot here two, a process and two files. If the limit cannot
        // be raised, a task that runs out says so.
        let files = tallies.iter().map(|tally| 4 + 5 * u64::from(tally.slots)).sum::<u64>();
        let _ = rlimit::increase_nofile_limit(files + 512);
        let mut schedule = Schedule::new(tallies, &settings);
        let keep =
            |(place, opened): (_, Result<_>)| opened.map_err(|e| schedule.lose(place, e)).ok();
        let sessions = sessions.into_iter().enumerate().map(keep).collect();
        let (schedule, changed) = (Mutex::new(schedule), Condvar::new());
        Arc::new(Self {
            schedule,
            changed,
            starting: Mutex::default(),
            sessions,
            runtime: Handle::current(),
        })
    }

    /// Completes when every session has ended.
    async fn watch(self: &Arc<Self>) {
        let watch = async |(place, session): (usize, &Option<Session>)| {
            if let Some(session) = session {
                let error = session.lost().await;
                self.change(|schedule| schedule.lose(place, error));
            }
        };
        join_all(self.sessions.iter().enumerate().map(watch)).await;
    }
}

impl Farm {
    /// Reaches the hosts. Those that it cannot reach are left out, and have their trouble in
    /// [`hosts`](Self::hosts). It fails if that is all of them.
    pub fn open(settings: Settings) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::System)?;
        let ((opened, shared), (stop, stopped)) = (std::sync::mpsc::channel(), oneshot::channel());
        let serve = async move {
            let shared = Shared::open(settings).await;
            let _ = opened.send(shared.clone());
            let _ = tokio::join!(shared.watch(), stopped);
        };
        let thread = thread::Builder::new().name("convoke-farm".into());
        let thread = thread.spawn(move || runtime.block_on(serve)).map_err(Error::System)?;
        let shared = shared.recv().map_err(|error| Error::System(std::io::Error::other(error)))?;
        let farm = Self { shared, server: Some((stop, thread)) };
        lock(&farm.shared.schedule).check()?;
        Ok(farm)
    }

    /// Starts a task, and waits for that while all slots are busy.
    pub fn submit(&self, task: Task) -> Result<TaskId> {
        let id = self.shared.change(|schedule| schedule.submit(task));
        let mut schedule = self.shared.wait_until(|s| !s.is_waiting(id) || s.check().is_err());
        if schedule.is_waiting(id) {
            schedule.withdraw(id);
            self.shared.changed.notify_all();
            schedule.check()?;
        }
        Ok(id)
    }

    /// Waits for one task.
    pub fn wait(&self, id: TaskId) -> Result<Outcome> {
        let mut schedule = self.shared.wait_until(|schedule| !schedule.unfinished.contains(&id));
        schedule.finished.remove(&id).ok_or(Error::NoSuchTask(id))
    }

    /// Waits for whichever task ends next. `None` if no outcome is left to come.
    pub fn wait_any(&self) -> Option<Outcome> {
        let mut schedule =
            self.shared.wait_until(|s| !s.finished.is_empty() || s.unfinished.is_empty());
        schedule.finished.pop_first().map(|(_, outcome)| outcome)
    }

    /// Waits for every task, and gives the outcomes that have not been taken, in the order of submission.
    pub fn wait_all(&self) -> Vec<Outcome> {
        let mut schedule = self.shared.wait_until(|schedule| schedule.unfinished.is_empty());
        std::mem::take(&mut schedule.finished).into_values().collect()
    }

    /// What each host has done so far.
    pub fn hosts(&self) -> Vec<Tally> {
        lock(&self.shared.schedule).hosts.clone()
    }

    /// Waits for every task, leaves the hosts, and gives what each has done.
    pub fn finish(self) -> Vec<Tally> {
        self.wait_all();
        self.hosts()
    }

    /// Ends the tasks that run, and starts no more. It returns when every host has confirmed that, or has had
    /// three seconds. The outcomes can still be waited for.
    pub fn abort(&self) {
        self.shared.change(Schedule::abort);
        let (shared, (closed, has_closed)) =
            (self.shared.clone(), std::sync::mpsc::channel::<()>());
        self.shared.runtime.spawn(async move {
            join_all(shared.sessions.iter().flatten().map(Session::close)).await;
            drop(closed);
        });
        let _ = has_closed.recv();
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.abort();
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            // If it panicked, that has been printed.
            let _ = thread.join();
        }
    }
}
