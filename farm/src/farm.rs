//! The blocking calls of a farm, in front of the thread that serves its sessions.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use futures_util::future::join_all;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use crate::attempt::Worker;
use crate::schedule::Schedule;
use crate::server::Server;
use crate::sync::lock;
use crate::{Error, Outcome, Result, Settings, Tally, Task, TaskId};

/// Hosts with slots, each of which takes the next task when it is free.
///
/// Its methods block, and threads may share it. An outcome is kept until it has been waited for. Dropping
/// the farm aborts it.
pub struct Farm {
    server: Arc<Server>,
    /// The thread ends when the sender is dropped.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Farm {
    /// Reaches the hosts. Those that it cannot reach are left out, and have their trouble in
    /// [`hosts`](Self::hosts). It fails if that is all of them.
    pub fn open(settings: Settings) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::System)?;
        let ((opened, server), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let serve = async move {
            let server = Server::open(settings).await;
            let _ = opened.send(server.clone());
            let _ = tokio::join!(server.watch(), stopped);
        };
        let thread = thread::Builder::new().name("convoke-farm".into());
        let thread = thread.spawn(move || runtime.block_on(serve)).map_err(Error::System)?;
        let server = server.recv().map_err(|error| Error::System(std::io::Error::other(error)))?;
        let farm = Self { server, thread: Some((stop, thread)) };
        lock(&farm.server.schedule).check()?;
        Ok(farm)
    }

    /// Starts a task, and waits for that while all slots are busy.
    pub fn submit(&self, task: Task) -> Result<TaskId> {
        let id = self.server.change(|schedule| schedule.submit(task));
        let mut schedule = self.server.wait_until(|s| !s.is_waiting(id) || s.check().is_err());
        if schedule.is_waiting(id) {
            schedule.withdraw(id);
            self.server.changed.notify_all();
            schedule.check()?;
        }
        Ok(id)
    }

    /// Waits for one task.
    pub fn wait(&self, id: TaskId) -> Result<Outcome> {
        let mut schedule = self.server.wait_until(|schedule| !schedule.unfinished.contains(&id));
        schedule.finished.remove(&id).ok_or(Error::NoSuchTask(id))
    }

    /// Waits for whichever task ends next. `None` if no outcome is left to come.
    pub fn wait_any(&self) -> Option<Outcome> {
        let mut schedule =
            self.server.wait_until(|s| !s.finished.is_empty() || s.unfinished.is_empty());
        schedule.finished.pop_first().map(|(_, outcome)| outcome)
    }

    /// Waits for every task, and gives the outcomes that have not been taken, in the order of submission.
    pub fn wait_all(&self) -> Vec<Outcome> {
        let mut schedule = self.server.wait_until(|schedule| schedule.unfinished.is_empty());
        std::mem::take(&mut schedule.finished).into_values().collect()
    }

    /// What each host has done so far.
    pub fn hosts(&self) -> Vec<Tally> {
        lock(&self.server.schedule).hosts.clone()
    }

    /// Waits for every task, leaves the hosts, and gives what each has done.
    pub fn finish(self) -> Vec<Tally> {
        self.wait_all();
        self.hosts()
    }

    /// Ends the tasks that run, and starts no more. It returns when every host has confirmed that, or has had
    /// three seconds. The outcomes can still be waited for.
    pub fn abort(&self) {
        self.server.change(Schedule::abort);
        self.server.is_aborted.send_replace(true);
        self.with_each(|worker| async move { worker.session.close().await });
    }

    /// Stops the tasks, and lets this process be silent; or lets them go on.
    #[doc(hidden)]
    pub fn suspend(&self, is_suspended: bool) {
        self.with_each(move |worker| async move { worker.session.suspend(is_suspended).await });
    }

    /// Blocks until the `action` has been taken with every host.
    fn with_each<F: Future<Output = ()> + Send>(
        &self,
        action: impl Fn(Arc<Worker>) -> F + Send + 'static,
    ) {
        let (server, (done, is_done)) = (self.server.clone(), mpsc::channel::<()>());
        self.server.runtime.spawn(async move {
            join_all(server.workers().into_iter().map(action)).await;
            drop(done);
        });
        let _ = is_done.recv();
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        self.abort();
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // If it panicked, that has been printed.
            let _ = thread.join();
        }
    }
}
