//! One client's requests, from the greeting to the end of its tasks.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};

use super::claim::Claim;
use super::process::{EventSender, Process};
use super::registry::TaskRegistry;
use super::slots::{self, Slots};
use super::{GRACE, HANDSHAKE, machine, spawn};
use crate::files::{Incoming, Staged, Stamp, digest};
use crate::protocol::{self, Event, GREETING, Launch, Reader, Request, Terms, VERSION, Writer};

struct Client {
    registry: Arc<TaskRegistry>,
    terms: Arc<Terms>,
    events: mpsc::Sender<(u64, Event)>,
    /// By the client's number: the registry's, and the way to the task's standard input.
    running: HashMap<u64, (u64, mpsc::Sender<Vec<u8>>)>,
    /// Each gives the client's number. Answers are here too, so that none holds up the reading.
    work: JoinSet<Option<u64>>,
    file: Incoming,
    scratch: Option<TempDir>,
    slots: Option<Arc<Slots>>,
    claim: Option<Claim>,
    is_suspended: watch::Sender<bool>,
}

pub(super) async fn serve(registry: Arc<TaskRegistry>, mut reader: Reader, mut writer: Writer) {
    // A login script may have left a line unfinished.
    let greeted = writer.write_all(format!("\n{GREETING}{VERSION}\n").as_bytes()).await;
    let first = protocol::receive(&mut reader, Some(HANDSHAKE)).await;
    let (Ok(()), Ok((id, Request::Settle(mut terms)))) = (greeted, first) else { return };
    let ((events, queue), liveness) = (mpsc::channel(16), terms.liveness);
    let writing = tokio::spawn(protocol::send_all(writer, queue, liveness));
    let settled = settle(&mut terms).await.unwrap_or_else(|error| {
        let directory = &terms.directory;
        Event::Refused(format!(
            "cannot work in the directory {directory:?}: {error}; name another with --workdir"
        ))
    });
    let (running, work, file, scratch, slots, claim, is_suspended) = Default::default();
    let mut client = Client {
        registry,
        terms: terms.into(),
        events,
        running,
        work,
        file,
        scratch,
        slots,
        claim,
        is_suspended,
    };
    client.answer(id, settled);
    while let Ok((id, request)) = protocol::receive(&mut reader, client.liveness()).await {
        while let Some(done) = client.work.try_join_next() {
            done.ok().flatten().and_then(|id| client.running.remove(&id));
        }
        client.handle_request(id, request).await;
    }
    for (number, _) in client.running.values() {
        client.registry.stop(*number, GRACE);
    }
    // A client that is leaving reads on, and learns from the end that its tasks have ended.
    let ended = async { while client.work.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(2 * GRACE, ended).await;
    drop(client);
    writing.abort();
}

async fn settle(terms: &mut Terms) -> io::Result<Event> {
    if terms.makes_directory {
        fs::create_dir_all(&terms.directory).await?;
    }
    fs::metadata(Path::new(&terms.directory).join(".")).await?;
    // A shell would put this right, but most tasks get none, and makefiles read it.
    let directory = fs::canonicalize(&terms.directory).await?;
    let inherited = fs::canonicalize(std::env::var_os("PWD").unwrap_or_default()).await;
    if !inherited.is_ok_and(|inherited| inherited == directory) {
        terms.env.insert(0, ("PWD".into(), directory.into()));
    }
    terms.shell = spawn::find_shell(&terms.shell);
    Ok(Event::Settled { cores: machine::cores(), capacity: slots::capacity() })
}

impl Client {
    fn liveness(&self) -> Option<Duration> {
        self.terms.liveness.filter(|_| !*self.is_suspended.borrow())
    }

    fn answer(&mut self, id: u64, event: Event) {
        self.answer_later(id, async { event });
    }

    fn answer_later(&mut self, id: u64, event: impl Future<Output = Event> + Send + 'static) {
        let events = self.events.clone();
        self.work.spawn(async move { events.send((id, event.await)).await.ok().and(None) });
    }

    async fn handle_request(&mut self, id: u64, request: Request) {
        match request {
            Request::Beat | Request::Settle(_) => {}
            Request::Start(launch) => self.start(id, launch),
            Request::Input(bytes) => _ = self.running.get(&id).map(|task| task.1.try_send(bytes)),
            Request::Stop(grace) => {
                self.running.get(&id).inspect(|task| _ = self.registry.stop(task.0, grace));
            }
            Request::File(path, piece) => {
                let path = Path::new(&self.terms.directory).join(path);
                if let Some(stored) = self.file.take(&path, piece).await {
                    let refusal = |error| Event::Refused(format!("{error}"));
                    self.answer(
                        id,
                        stored.and_then(Staged::keep).map_or_else(refusal, |()| Event::Done),
                    );
                }
            }
            Request::Describe => self.answer_later(id, machine::describe()),
            Request::Ping(_) => self.answer(id, Event::Done),
            Request::List => self.answer(id, Event::Tasks(self.registry.list())),
            Request::Kill(number) => match self.registry.stop(number, GRACE) {
                true => self.answer(id, Event::Done),
                false => self.answer(id, Event::Refused(format!("no task {number} is running"))),
            },
            Request::Scratch => {
                let refusal = |error| Event::Refused(format!("cannot make a folder: {error}"));
                let event = self.scratch().map_or_else(refusal, |path| Event::Folder(path.into()));
                self.answer(id, event);
            }
            Request::Claim(project) => {
                let refusal = |error| Event::Refused(format!("cannot make a folder: {error}"));
                let event = self.claim(project).await.unwrap_or_else(refusal);
                self.answer(id, event);
            }
            Request::Stat(paths) => {
                let directory = PathBuf::from(&self.terms.directory);
                self.answer_later(id, async move {
                    let stamp = async |path| Stamp::of(&directory.join(path)).await.ok();
                    Event::Stamps(join_all(paths.into_iter().map(stamp)).await)
                });
            }
            Request::Digest(path) => {
                let path = Path::new(&self.terms.directory).join(path);
                self.answer_later(id, async move { Event::Digest(digest(&path).await.ok()) });
            }
            Request::Suspend(is_suspended) => {
                self.is_suspended.send_replace(is_suspended);
                self.answer(id, Event::Done);
            }
            Request::Signal(notice) => {
                self.running
                    .values()
                    .for_each(|task| self.registry.signal(task.0, notice.signal()));
            }
        }
    }

    /// If another project has the directory, this one gets a folder within it.
    async fn claim(&mut self, project: u64) -> io::Result<Event> {
        let (mut terms, mut instead) = (Terms::clone(&self.terms), None);
        loop {
            let directory = PathBuf::from(&terms.directory);
            if let Some(claim) = spawn_blocking(move || Claim::take(&directory, project)).await? {
                let identity = claim.identity;
                (self.claim, self.terms) = (Some(claim), terms.into());
                return Ok(Event::Claimed { identity, instead });
            }
            let folder = Path::new(&terms.directory).join(format!("convoke-{project:016x}"));
            fs::create_dir_all(&folder).await?;
            terms.env.push(("PWD".into(), fs::canonicalize(&folder).await?.into()));
            (terms.directory, instead) = (folder.clone().into(), Some(folder.into()));
        }
    }

    fn scratch(&mut self) -> io::Result<PathBuf> {
        let folder = self.scratch.take().map_or_else(|| TempDir::with_prefix("convoke-"), Ok)?;
        Ok(self.scratch.insert(folder).path().into())
    }

    fn start(&mut self, id: u64, launch: Launch) {
        let (entry, (input, fed)) = (self.registry.enter(&self.terms, &launch), mpsc::channel(2));
        let (number, terms) = (entry.number, self.terms.clone());
        if launch.is_detached {
            let (to_client, is_suspended) = (EventSender(None), watch::Sender::default());
            tokio::spawn(Process { launch, terms, entry, to_client, is_suspended }.run(fed, None));
            return self.answer(id, Event::Detached(number));
        }
        let new = |numbers| Arc::new(Slots::new(numbers));
        let slots =
            launch.slots.clone().map(|all| self.slots.get_or_insert_with(|| new(all)).clone());
        let (to_client, is_suspended) =
            (EventSender(Some((id, self.events.clone()))), self.is_suspended.clone());
        let run = Process { launch, terms, entry, to_client, is_suspended }.run(fed, slots);
        self.work.spawn(async move {
            run.await;
            Some(id)
        });
        self.running.insert(id, (number, input));
    }
}
