//! What a farm's own thread does: it starts the tries that the schedule allows, and dials lost hosts again.

use std::collections::VecDeque;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::attempt::{Directories, Ending, Worker};
use crate::dialler::{Dialler, make_room_for_files};
use crate::schedule::{Pending, Schedule};
use crate::session::Session;
use crate::sync::lock;
use crate::{Host, Settings, Tally};

/// The pause before a lost host is dialled is a quarter of the time since its loss, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A task's two outputs and a file that is fetched; and if its agent is in this process, that one's.
const FILES_OF_A_SLOT: u64 = 7;

pub(crate) struct Server {
    pub(crate) schedule: Mutex<Schedule>,
    pub(crate) changed: Condvar,
    /// Tries and their hosts, in order. The runtime keeps none between what different threads spawn.
    starting: Mutex<VecDeque<(usize, Pending)>>,
    /// The latest of each host that was reached.
    workers: Mutex<Vec<Option<Arc<Worker>>>>,
    dialler: Dialler,
    directories: Arc<Directories>,
    pub(crate) is_aborted: watch::Sender<bool>,
    pub(crate) runtime: Handle,
}

/// Stands for where a farm's files come from. Without a directory of its own, one from another machine is most
/// likely in the same files.
fn project(settings: &Settings) -> u64 {
    let machine = settings.workdir.as_ref().and_then(|_| sysinfo::System::host_name());
    let directory = std::env::current_dir().unwrap_or_default();
    let hash = Sha256::new().chain_update(machine.unwrap_or_default());
    let hash = hash.chain_update(directory.as_os_str().as_bytes()).finalize();
    u64::from_le_bytes(std::array::from_fn(|at| hash[at]))
}

/// The numbers of a host's slots, which count on from those of the hosts before it.
fn slot_numbers(hosts: &[Tally], place: usize) -> Range<u32> {
    let first = 1 + hosts[..place].iter().map(|host| host.slots).sum::<u32>();
    first..first + hosts[place].slots
}

impl Server {
    pub(crate) async fn open(mut settings: Settings) -> Arc<Self> {
        settings.hosts.extend(settings.hosts.is_empty().then_some(Host::HERE));
        let dialler = Dialler::new(settings);
        let settings = &dialler.settings;
        let sessions = dialler.open_all(&settings.hosts).await;
        let tally = |(host, opened): (&Host, &crate::Result<Session>)| Tally {
            host: host.to_string(),
            slots: opened.as_ref().map_or(0, |it| settings.slots_of(host, it.cores, it.capacity)),
            ..Tally::default()
        };
        let mut schedule =
            Schedule::new(settings.hosts.iter().zip(&sessions).map(tally).collect(), settings);
        let slots: u64 = schedule.hosts.iter().map(|host| u64::from(host.slots)).sum();
        make_room_for_files(sessions.len(), FILES_OF_A_SLOT * slots);
        let directories =
            Arc::new(Directories { project: project(settings), by_identity: Mutex::default() });
        let keep = |(place, opened): (_, crate::Result<_>)| {
            let session = opened.map_err(|error| schedule.lose(place, error)).ok()?;
            Some(
                Worker::new(session, slot_numbers(&schedule.hosts, place), directories.clone())
                    .into(),
            )
        };
        let workers = Mutex::new(sessions.into_iter().enumerate().map(keep).collect());
        let (schedule, runtime) = (Mutex::new(schedule), Handle::current());
        let (changed, starting, is_aborted) = Default::default();
        Arc::new(Self {
            schedule,
            changed,
            starting,
            workers,
            dialler,
            directories,
            is_aborted,
            runtime,
        })
    }

    /// Starts what can start after the `change`.
    pub(crate) fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut Schedule) -> R) -> R {
        let mut schedule = lock(&self.schedule);
        let result = change(&mut schedule);
        self.start_tasks(schedule);
        self.changed.notify_all();
        result
    }

    fn start_tasks(self: &Arc<Self>, mut schedule: MutexGuard<'_, Schedule>) {
        while let Some(next) = schedule.next() {
            lock(&self.starting).push_back(next);
            self.runtime.spawn(self.clone().attempt());
        }
    }

    async fn attempt(self: Arc<Self>) {
        let Some((place, pending)) = lock(&self.starting).pop_front() else { return };
        let worker = lock(&self.workers)[place].clone().expect("a host with slots was reached");
        let ending = tokio::select! {
            biased;
            ending = worker.attempt(pending.id, &pending.task) => ending,
            _ = async { self.aborted().await; worker.session.lost().await } => Ending::Lost,
        };
        {
            let mut schedule = lock(&self.schedule);
            schedule.hosts[place].fallback_workdir = worker.fallback_workdir();
            schedule.end(place, pending, ending);
            self.start_tasks(schedule);
        }
        // The slot's next task goes out first, since the threads that wait may take this one's core.
        tokio::task::yield_now().await;
        self.changed.notify_all();
    }

    pub(crate) fn wait_until(&self, holds: impl Fn(&Schedule) -> bool) -> MutexGuard<'_, Schedule> {
        let waited = self.changed.wait_while(lock(&self.schedule), |schedule| !holds(schedule));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn workers(&self) -> Vec<Arc<Worker>> {
        lock(&self.workers).iter().flatten().cloned().collect()
    }

    async fn aborted(&self) {
        // It fails only without a sender.
        let _ = self.is_aborted.subscribe().wait_for(|&is| is).await;
    }

    /// Keeps up a session with each host that was reached, until the farm is aborted.
    pub(crate) async fn watch(self: &Arc<Self>) {
        let workers = lock(&self.workers).clone();
        let watch = async |(place, mut worker): (usize, Option<Arc<Worker>>)| {
            while let Some(Worker { session, .. }) = worker.as_deref() {
                let error = session.lost().await;
                self.change(|schedule| schedule.lose(place, error));
                let session = tokio::select! {
                    session = self.redial(&session.host) => session,
                    never = self.lose_patience(place) => never,
                };
                let slots = slot_numbers(&lock(&self.schedule).hosts, place);
                worker = Some(Worker::new(session, slots, self.directories.clone()).into());
                lock(&self.workers)[place] = worker.clone();
                self.change(|schedule| schedule.regain(place));
            }
        };
        tokio::select! {
            biased;
            () = self.aborted() => {}
            _ = join_all(workers.into_iter().enumerate().map(watch)) => {}
        }
    }

    async fn redial(&self, host: &Host) -> Session {
        let lost = Instant::now();
        loop {
            sleep((lost.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            if let Ok(session) = self.dialler.open(host).await {
                return session;
            }
        }
    }

    /// It never completes. It waits in steps, so that a time for which this process is stopped counts for little.
    async fn lose_patience(self: &Arc<Self>, place: usize) -> Session {
        for _ in 0..32 {
            sleep(self.dialler.settings.patience / 32).await;
        }
        self.change(|schedule| schedule.give_up(place));
        std::future::pending().await
    }
}
