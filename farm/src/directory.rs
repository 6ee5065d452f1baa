//! The files that tasks have in a host's directory: which are there as they were sent, and who is using them.
//!
//! Tasks share a file that is sent, until one is seen to change it. From then on they take turns, and each gets it
//! afresh. They always take turns at a file that is fetched.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::files::{Stamp, digest};
use crate::protocol::{Event, Request};
use crate::session::Session;
use crate::sync::lock;
use crate::{Result, Task};

/// Beyond so many files, those that no task is using are forgotten.
const REMEMBERED: usize = 4096;

/// Hosts that share the directory share this. One task at a time gets ready.
#[derive(Default)]
pub(crate) struct Directory(tokio::sync::Mutex<HashMap<PathBuf, Arc<File>>>);

#[derive(Default)]
struct File {
    users: Arc<RwLock<()>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// When it was last sent.
    stamps: Option<Stamps>,
    is_changed_by_tasks: bool,
    /// How many tasks have begun to use it, and how many still do.
    arrivals: u64,
    present: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamps {
    here: Option<Stamp>,
    there: Option<Stamp>,
}

impl Stamps {
    /// Whether the host has this very file.
    fn are_one(self) -> bool {
        self.here.is_some() && self.here == self.there
    }
}

enum Guard {
    Shared { _guard: OwnedRwLockReadGuard<()> },
    Sole(OwnedRwLockWriteGuard<()>),
}

/// A task's use of one file.
struct Use {
    path: PathBuf,
    file: Arc<File>,
    is_sent: bool,
    guard: Option<Guard>,
    /// Nobody else was using it when this task came.
    was_alone: bool,
    /// Its number among the arrivals, once the task may start.
    arrival: Option<u64>,
}

/// A task's hold on its files.
pub(crate) struct Lease(Vec<Use>);

/// Without `./`, so that a file has one name.
pub(crate) fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

async fn stamps(session: &Session, paths: Vec<&Path>) -> Result<Vec<Stamps>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut theirs =
        match session.ask(Request::Stat(paths.iter().map(Into::into).collect())).await? {
            Event::Stamps(stamps) => stamps.into_iter(),
            other => return Err(session.refusal(other)),
        };
    let mut all = Vec::new();
    for path in paths {
        all.push(Stamps { here: Stamp::of(path).await.ok(), there: theirs.next().flatten() });
    }
    Ok(all)
}

impl Directory {
    /// Waits until the `task` can have its files, and sends those that are not there as they are here. The outer
    /// error is the connection's, and the inner a file's.
    pub(crate) async fn lease(
        &self,
        session: &Session,
        task: &Task,
    ) -> Result<Result<Lease, String>> {
        let mut files = self.0.lock().await;
        if files.len() >= REMEMBERED + task.sends.len() {
            files.retain(|_, file| Arc::strong_count(file) > 1);
        }
        let mut roles = BTreeMap::<_, [bool; 2]>::new();
        for (role, paths) in [&task.sends, &task.fetches].into_iter().enumerate() {
            paths.iter().for_each(|path| roles.entry(plain(path)).or_default()[role] = true);
        }
        let mut lease = Lease(Vec::new());
        for (path, [is_sent, is_fetched]) in roles {
            let file = files.entry(path.clone()).or_default().clone();
            let mut one = Use { path, file, is_sent, guard: None, was_alone: true, arrival: None };
            let is_sole = is_fetched || lock(&one.file.history).is_changed_by_tasks;
            one.wait_for_turn(is_sole).await;
            lease.0.push(one);
        }
        let sent: Vec<_> = lease.0.iter_mut().filter(|one| one.is_sent).collect();
        let paths = sent.iter().map(|one| &*one.path).collect();
        let found = stamps(session, paths).await?;
        for (one, found) in sent.into_iter().zip(found) {
            one.accept_metadata_change(session, found).await?;
            if !one.is_current(found)
                && let Err(reason) = one.send(session).await?
            {
                return Ok(Err(reason));
            }
        }
        for one in &mut lease.0 {
            let history = &mut *lock(&one.file.history);
            (history.arrivals, history.present) = (history.arrivals + 1, history.present + 1);
            one.arrival = Some(history.arrivals);
        }
        Ok(Ok(lease))
    }
}

impl Use {
    async fn wait_for_turn(&mut self, is_sole: bool) {
        let users = self.file.users.clone();
        self.guard = None;
        self.guard = Some(match is_sole {
            true => Guard::Sole(users.write_owned().await),
            false => Guard::Shared { _guard: users.read_owned().await },
        });
        self.was_alone = lock(&self.file.history).present == 0;
    }

    /// Takes the host's copy for the one that was sent, if only its permissions or links have changed.
    async fn accept_metadata_change(&self, session: &Session, found: Stamps) -> Result<()> {
        let sent = lock(&self.file.history).stamps.filter(|&sent| is_modified(sent, found));
        let both = sent.and_then(|sent| sent.there).zip(found.there);
        if both.is_some_and(|(sent, found)| sent.is_like(found))
            && let Event::Digest(Some(theirs)) =
                session.ask(Request::Digest((&self.path).into())).await?
            && digest(&self.path).await.is_ok_and(|ours| ours == theirs)
        {
            lock(&self.file.history).stamps = Some(found);
        }
        Ok(())
    }

    /// Whether the host has the file as it is here.
    fn is_current(&self, found: Stamps) -> bool {
        let history = &mut *lock(&self.file.history);
        if found.are_one() {
            history.stamps = Some(found);
        }
        history.is_changed_by_tasks |= history.stamps.is_some_and(|sent| is_modified(sent, found));
        history.stamps == Some(found)
    }

    async fn send(&mut self, session: &Session) -> Result<Result<(), String>> {
        let was_shared = matches!(self.guard, Some(Guard::Shared { .. }));
        if was_shared {
            self.wait_for_turn(true).await;
        }
        let here = Stamp::of(&self.path).await.ok();
        if let Err(reason) = session.put(&self.path, &self.path).await? {
            return Ok(Err(reason));
        }
        let there = stamps(session, vec![&self.path]).await?[0].there;
        let history = &mut *lock(&self.file.history);
        history.stamps = Some(Stamps { here, there });
        self.guard = match self.guard.take() {
            Some(Guard::Sole(guard)) if was_shared && !history.is_changed_by_tasks => {
                Some(Guard::Shared { _guard: guard.downgrade() })
            }
            guard => guard,
        };
        Ok(Ok(()))
    }
}

/// Whether the host's copy has changed, and the original has not.
fn is_modified(sent: Stamps, found: Stamps) -> bool {
    sent.here == found.here && sent.there != found.there && !found.are_one()
}

impl Drop for Use {
    fn drop(&mut self) {
        lock(&self.file.history).present -= u64::from(self.arrival.is_some());
    }
}

impl Lease {
    /// After the task, whether another may have changed a file under it.
    pub(crate) async fn was_disturbed(&self, session: &Session) -> Result<bool> {
        let had_company =
            |one: &&Use| !one.was_alone || one.arrival != Some(lock(&one.file.history).arrivals);
        let shared: Vec<_> = self.0.iter().filter(|one| one.is_sent).filter(had_company).collect();
        let paths = shared.iter().map(|one| &*one.path).collect();
        let found = stamps(session, paths).await?;
        let mut was_disturbed = false;
        for (one, found) in shared.into_iter().zip(found) {
            one.accept_metadata_change(session, found).await?;
            let history = &mut *lock(&one.file.history);
            if history.stamps.is_some_and(|sent| is_modified(sent, found)) {
                (history.is_changed_by_tasks, was_disturbed) = (true, true);
            }
        }
        Ok(was_disturbed)
    }
}
