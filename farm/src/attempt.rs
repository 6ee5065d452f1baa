//! One try of a task on one host.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::directory::{Directory, Lease, plain};
use crate::files::{Incoming, Staged};
use crate::protocol::{self, Event, Launch, Request, Stream};
use crate::session::Session;
use crate::sync::lock;
use crate::{Outcome, Output, Result, Status, Task, TaskId};

impl Outcome {
    pub(crate) fn blank(id: TaskId, status: Status) -> Self {
        let (stdout, stderr) = (Output::new(), Output::new());
        Self { id, status, stdout, stderr, host: String::new(), time: Duration::ZERO, tries: 0 }
    }
}

/// A farm's directories on its hosts.
pub(crate) struct Directories {
    /// Farms with the same one send the same files, and so may share a directory.
    pub(crate) project: u64,
    pub(crate) by_identity: Mutex<HashMap<u64, Arc<Directory>>>,
}

/// A farm's session with a host.
pub(crate) struct Worker {
    pub(crate) session: Session,
    slots: Range<u32>,
    directories: Arc<Directories>,
    /// From the first task that has files.
    claim: OnceCell<Result<Claim, String>>,
}

/// A directory, and its name if it is not the one that was asked for.
type Claim = (Arc<Directory>, Option<PathBuf>);

pub(crate) enum Ending {
    Done(Box<Outcome>),
    /// The host was lost before.
    Void,
    /// Another task may have changed this one's files, so it does not count.
    Disturbed,
    /// The host was lost meanwhile.
    Lost,
}

impl Worker {
    pub(crate) fn new(session: Session, slots: Range<u32>, directories: Arc<Directories>) -> Self {
        Self { session, slots, directories, claim: OnceCell::new() }
    }

    /// Where tasks start, if another project's farm has the directory.
    pub(crate) fn fallback_workdir(&self) -> Option<PathBuf> {
        self.claim.get()?.as_ref().ok()?.1.clone()
    }

    /// After a loss it returns only when the task can no longer be running.
    pub(crate) async fn attempt(&self, id: TaskId, task: &Task) -> Ending {
        if self.session.is_lost() {
            return Ending::Void;
        }
        let mut outcome =
            Outcome { host: self.session.host.to_string(), ..Outcome::blank(id, Status::Aborted) };
        let launch = Launch {
            words: task.words.clone(),
            form: task.form,
            env: task.env.clone(),
            timeout: task.timeout,
            fetches: task.fetches.iter().map(Into::into).collect(),
            slots: Some(self.slots.clone()),
            ..Launch::default()
        };
        let failed = |outcome, reason| Outcome { status: Status::Failed(reason), ..outcome };
        if !protocol::fits(&launch) {
            return Ending::Done(failed(outcome, "the command is longer than 2 MiB".into()).into());
        }
        let lease = match self.lease(task).await {
            Ok(Ok(lease)) => lease,
            Ok(Err(reason)) => return Ending::Done(failed(outcome, reason).into()),
            Err(_) => return Ending::Lost,
        };
        let Ok(fetched) = self.run(launch, task, &mut outcome).await else {
            self.session.outlive_tasks().await;
            return Ending::Lost;
        };
        match async { Some(lease.as_ref()?.was_disturbed(&self.session).await) }.await {
            Some(Ok(true)) => return Ending::Disturbed,
            Some(Err(_)) => return Ending::Lost,
            _ => {}
        }
        match store(fetched, outcome.status.is_success()).await {
            Ok(()) => Ending::Done(outcome.into()),
            Err(reason) => Ending::Done(failed(outcome, reason).into()),
        }
    }

    /// The outer error is the connection's, and the inner the task's.
    async fn lease(&self, task: &Task) -> Result<Result<Option<Lease>, String>> {
        if task.sends.is_empty() && task.fetches.is_empty() {
            return Ok(Ok(None));
        }
        let Directories { project, by_identity } = &*self.directories;
        let claim = || async {
            Result::<_>::Ok(match self.session.ask(Request::Claim(*project)).await? {
                Event::Claimed { identity, instead } => Ok((
                    lock(by_identity).entry(identity).or_default().clone(),
                    instead.map(Into::into),
                )),
                other => Err(self.session.refusal(other).to_string()),
            })
        };
        let leads_out = |path: &&PathBuf| path.components().any(|it| it == Component::ParentDir);
        let outside = task.sends.iter().chain(&task.fetches).find(leads_out);
        Ok(match self.claim.get_or_try_init(claim).await? {
            Ok((_, Some(_))) if let Some(path) = outside => Err(format!(
                "another project's farm has the directory, and may have {path:?} too: give each its own --workdir"
            )),
            Ok((directory, _)) => directory.lease(&self.session, task).await?.map(Some),
            Err(reason) => Err(reason.clone()),
        })
    }

    /// Fills in the `outcome`, and gives the files that have come back.
    async fn run<'t>(
        &self,
        launch: Launch,
        task: &'t Task,
        outcome: &mut Outcome,
    ) -> Result<Vec<(&'t PathBuf, Staged)>> {
        let (mut exchange, mut file) = (self.session.exchange(), Incoming::default());
        let (mut fetched, mut trouble, mut unfetched) = (Vec::<(_, Staged)>::new(), None, None);
        let mut unwritten = Vec::new();
        exchange.send(Request::Start(launch)).await;
        loop {
            let fault = match exchange.next().await? {
                Event::Output(stream, bytes) => {
                    let output = if stream == Stream::Out {
                        &mut outcome.stdout
                    } else {
                        &mut outcome.stderr
                    };
                    output.append(&bytes).err().map(|e| format!("cannot keep its output: {e}"))
                }
                // The agent does not get to name the file.
                Event::File(place, piece) if let Some(path) = task.fetches.get(place as usize) => {
                    let staged = file.take(path, piece).await.transpose();
                    let staged = staged.map(|staged| fetched.extend(staged.map(|it| (path, it))));
                    staged.err().map(|error| format!("cannot store {path:?}: {error}"))
                }
                Event::Unwritten(place) => {
                    unwritten.extend(task.fetches.get(place as usize));
                    None
                }
                Event::Refused(reason) => {
                    unfetched.get_or_insert(reason);
                    None
                }
                Event::Ended { status, time } => {
                    // One that was sent, or that is here already, is no older than ours.
                    unwritten.retain(|&path| {
                        !task.sends.iter().any(|sent| plain(sent) == plain(path))
                            && !fetched.iter().any(|(it, file)| *it == path && file.is_there())
                    });
                    fetched.retain(|(path, _)| !unwritten.contains(path));
                    let old = |path| {
                        format!(
                            "cannot fetch {path:?}: the task has not written it, and the one there is from before"
                        )
                    };
                    let unfetched = unfetched.or(unwritten.first().map(old));
                    let trouble = trouble.or(unfetched.filter(|_| status.is_success()));
                    (outcome.status, outcome.time) = (trouble.map_or(status, Status::Failed), time);
                    return Ok(fetched);
                }
                _ => None,
            };
            if fault.is_some() && trouble.is_none() {
                trouble = fault;
                exchange.send(Request::Stop(Duration::ZERO)).await;
            }
        }
    }
}

/// What a failed task has written may tell why, so that is kept where it replaces nothing.
async fn store(fetched: Vec<(&PathBuf, Staged)>, has_succeeded: bool) -> Result<(), String> {
    if !has_succeeded {
        fetched.into_iter().for_each(|(_, file)| _ = file.keep_if_new());
        return Ok(());
    }
    let complaint = |path, error| format!("cannot store {path:?}: {error}");
    for (path, file) in &fetched {
        file.sync().await.map_err(|error| complaint(*path, error))?;
    }
    fetched.into_iter().try_for_each(|(path, file)| file.keep().map_err(|e| complaint(path, e)))
}
