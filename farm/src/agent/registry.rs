//! The tasks of all clients, running and recent, and which of them show no sign of life.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::watch;

use super::group::Watchdog;
use crate::Status;
use crate::protocol::{Launch, Listing, Terms};
use crate::shell::quote;
use crate::task::Form;

/// The tasks that have ended and are remembered, and the bytes kept of a command and of its output.
const RECENT: usize = 1000;
const EXCERPT: usize = 256;
const LOOK: Duration = Duration::from_millis(500);

struct Running {
    client: String,
    command: String,
    started: Instant,
    active: Instant,
    last_output: Vec<u8>,
    leader: Option<u32>,
    /// A sum of its processes' ids and times, which changes if any of them works, starts or ends.
    traces: u64,
    /// The grace, once it is to stop.
    stop: watch::Sender<Option<Duration>>,
}

impl Running {
    fn listing(&self, number: u64, status: Option<Status>) -> Listing {
        Listing {
            number,
            client: self.client.clone(),
            command: self.command.clone(),
            status,
            time: self.started.elapsed(),
            idle: self.active.elapsed(),
            last_output: String::from_utf8_lossy(&self.last_output).into(),
        }
    }

    fn stop(&self, grace: Duration) {
        self.stop.send_replace(Some(grace));
    }
}

#[derive(Default)]
struct Tasks {
    count: u64,
    running: BTreeMap<u64, Running>,
    recent: VecDeque<Listing>,
}

#[derive(Default)]
pub(super) struct TaskRegistry {
    tasks: Mutex<Tasks>,
    /// It is started with the first task.
    watchdog: Mutex<Option<Arc<Watchdog>>>,
    pub(super) is_ending: AtomicBool,
}

/// A task's hold on its place in the registry.
pub(super) struct Entry {
    pub(super) number: u64,
    registry: Arc<TaskRegistry>,
    stop: watch::Receiver<Option<Duration>>,
}

impl TaskRegistry {
    fn tasks(&self) -> MutexGuard<'_, Tasks> {
        crate::sync::lock(&self.tasks)
    }

    pub(super) fn enter(self: &Arc<Self>, terms: &Terms, launch: &Launch) -> Entry {
        let words: Vec<_> = launch.words.iter().map(|word| quote(word.as_bytes())).collect();
        let (mut command, now) = (words.join(&b' '), Instant::now());
        if let (Form::Script, [script]) = (launch.form, &launch.words[..]) {
            let is_value = |(name, _): &&(OsString, _)| name.as_bytes().starts_with(b"CONVOKE_");
            let set = |(name, value): &(OsString, OsString)| {
                [name.as_bytes(), b"=", &quote(value.as_bytes()), b"; "].concat()
            };
            command = launch
                .env
                .iter()
                .filter(is_value)
                .flat_map(set)
                .chain(script.as_bytes().to_vec())
                .collect();
        }
        let ((stop, stopped), mut tasks) = (watch::channel(None), self.tasks());
        let task = Running {
            client: terms.client.clone(),
            command: String::from_utf8_lossy(&command[..command.len().min(EXCERPT)]).into(),
            started: now,
            active: now,
            last_output: Vec::new(),
            leader: None,
            traces: 0,
            stop,
        };
        tasks.count += 1;
        let number = tasks.count;
        tasks.running.insert(number, task);
        Entry { number, registry: self.clone(), stop: stopped }
    }

    /// Returns whether it is running.
    pub(super) fn stop(&self, number: u64, grace: Duration) -> bool {
        self.tasks().running.get(&number).inspect(|task| task.stop(grace)).is_some()
    }

    pub(super) fn signal(&self, number: u64, signal: Signal) {
        let leader = self.tasks().running.get(&number).and_then(|task| task.leader);
        let leader = leader.and_then(|id| rustix::process::Pid::from_raw(id as i32));
        // It may just have ended.
        let _ = leader.map(|leader| kill_process(leader, signal));
    }

    /// Returns whether any is.
    pub(super) fn stop_all(&self, grace: Duration) -> bool {
        self.tasks().running.values().inspect(|task| task.stop(grace)).count() > 0
    }

    pub(super) fn list(&self) -> Vec<Listing> {
        let tasks = self.tasks();
        let running = tasks.running.iter().map(|(&number, task)| task.listing(number, None));
        let mut all: Vec<_> = tasks.recent.iter().cloned().chain(running).collect();
        all.sort_by_key(|listing| listing.number);
        all
    }

    pub(super) async fn watch_activity(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LOOK).await;
            if self.tasks().running.values().all(|task| task.active.elapsed() < LOOK) {
                continue;
            }
            let Ok(traces) = tokio::task::spawn_blocking(traces).await else { return };
            for task in self.tasks().running.values_mut() {
                let now =
                    task.leader.and_then(|leader| traces.get(&Pid::from_u32(leader)).copied());
                if now.is_some_and(|now| std::mem::replace(&mut task.traces, now) != now) {
                    task.active = Instant::now();
                }
            }
        }
    }
}

/// For each process, the sum over it and its descendants.
fn traces() -> HashMap<Pid, u64> {
    let (mut system, mut sums) = (System::new(), HashMap::new());
    let times = ProcessRefreshKind::nothing().without_tasks().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, times);
    for (&pid, process) in system.processes() {
        let trace = (u64::from(pid.as_u32()) << 32) + process.accumulated_cpu_time();
        let ancestors = std::iter::successors(Some(pid), |&pid| system.process(pid)?.parent());
        // An id that was used again while the list was read could close a circle.
        for ancestor in ancestors.take(system.processes().len()) {
            let sum: &mut u64 = sums.entry(ancestor).or_default();
            *sum = sum.wrapping_add(trace);
        }
    }
    sums
}

impl Entry {
    fn change(&self, change: impl FnOnce(&mut Running)) {
        self.registry.tasks().running.get_mut(&self.number).map(change);
    }

    pub(super) fn watchdog(&self) -> io::Result<Arc<Watchdog>> {
        let mut watchdog = crate::sync::lock(&self.registry.watchdog);
        let running = watchdog.clone().map_or_else(|| Watchdog::start().map(Arc::new), Ok)?;
        Ok(watchdog.insert(running).clone())
    }

    pub(super) fn set_leader(&self, leader: Option<u32>) {
        self.change(|task| task.leader = leader);
    }

    pub(super) fn note_output(&self, bytes: &[u8]) {
        self.change(|task| {
            task.last_output.extend(&bytes[bytes.len().saturating_sub(EXCERPT)..]);
            task.last_output.drain(..task.last_output.len().saturating_sub(EXCERPT));
            task.active = Instant::now();
        });
    }

    /// Completes, with the grace, when the task is to stop.
    pub(super) async fn stopped(&self) -> Duration {
        let mut stop = self.stop.clone();
        stop.wait_for(Option::is_some).await.ok().and_then(|grace| *grace).unwrap_or_default()
    }

    /// Returns whether its client is to hear of it.
    pub(super) fn end(&self, status: Status) -> bool {
        let mut tasks = self.registry.tasks();
        if let Some(task) = tasks.running.remove(&self.number) {
            if tasks.recent.len() == RECENT {
                tasks.recent.pop_front();
            }
            tasks.recent.push_back(task.listing(self.number, Some(status)));
        }
        !self.registry.is_ending.load(Ordering::Relaxed)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.end(Status::Aborted);
    }
}
