//! One client's requests, from the greeting to the end of its tasks.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::process::{self, Mouth};
use super::register::Register;
use super::{GRACE, HANDSHAKE, machine};
use crate::Host;
use crate::files::Incoming;
use crate::protocol::{self, Event, GREETING, Launch, Reader, Request, Terms, VERSION, Writer};

struct Client {
    register: Arc<Register>,
    terms: Arc<Terms>,
    events: mpsc::Sender<(u64, Event)>,
    /// By the client's number: the register's, and the way to the task's standard input.
    running: HashMap<u64, (u64, mpsc::Sender<Vec<u8>>)>,
    /// Each gives the client's number. Answers are here too, so that none holds up the reading.
    work: JoinSet<Option<u64>>,
    file: Incoming,
    scratch: Option<TempDir>,
    slots: Option<Arc<Semaphore>>,
}

pub(super) async fn serve(register: Arc<Register>, mut reader: Reader, mut writer: Writer) {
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
    let (running, work, file, scratch, slots) = Default::default();
    let mut client =
        Client { register, terms: terms.into(), events, running, work, file, scratch, slots };
    client.answer(id, settled);
    while let Ok((id, request)) = protocol::receive(&mut reader, liveness).await {
        while let Some(done) = client.work.try_join_next() {
            done.ok().flatten().and_then(|id| client.running.remove(&id));
        }
        client.obey(id, request).await;
    }
    for (number, _) in client.running.values() {
        client.register.stop(*number, GRACE);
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
    Ok(Event::Settled { cores: machine::cores() })
}

impl Client {
    fn answer(&mut self, id: u64, event: Event) {
        self.answer_later(id, async { event });
    }

    fn answer_later(&mut self, id: u64, event: impl Future<Output = Event> + Send + 'static) {
        let events = self.events.clone();
        self.work.spawn(async move { events.send((id, event.await)).await.ok().and(None) });
    }

    async fn obey(&mut self, id: u64, request: Request) {
        match request {
            Request::Beat | Request::Settle(_) => {}
            Request::Start(launch) => self.start(id, launch),
            Request::Input(bytes) => _ = self.running.get(&id).map(|task| task.1.try_send(bytes)),
            Request::Stop(grace) => {
                self.running.get(&id).inspect(|task| _ = self.register.stop(task.0, grace));
            }
            Request::File(path, piece) => {
                let path = Path::new(&self.terms.directory).join(path);
                if let Some(stored) = self.file.take(&path, piece).await {
                    let refusal = |error| Event::Refused(format!("{error}"));
                    self.answer(id, stored.map_or_else(refusal, |()| Event::Done));
                }
            }
            Request::Describe => self.answer_later(id, machine::describe()),
            Request::Ping(_) => self.answer(id, Event::Done),
            Request::List => self.answer(id, Event::Tasks(self.register.list())),
            Request::Kill(number) => match self.register.stop(number, GRACE) {
                true => self.answer(id, Event::Done),
                false => self.answer(id, Event::Refused(format!("no task {number} is running"))),
            },
            Request::Scratch => {
                let refusal = |error| Event::Refused(format!("cannot make a folder: {error}"));
                let event = self.scratch().map_or_else(refusal, |path| Event::Folder(path.into()));
                self.answer(id, event);
            }
        }
    }

    fn scratch(&mut self) -> io::Result<PathBuf> {
        let folder = self.scratch.take().map_or_else(|| TempDir::with_prefix("convoke-"), Ok)?;
        Ok(self.scratch.insert(folder).path().into())
    }

    fn start(&mut self, id: u64, launch: Launch) {
        let (entry, (input, fed)) = (self.register.enter(&self.terms, &launch), mpsc::channel(2));
        let (number, terms) = (entry.number, self.terms.clone());
        if launch.is_detached {
            tokio::spawn(process::run(launch, terms, entry, Mouth(None), fed, None));
            return self.answer(id, Event::Detached(number));
        }
        let new = |count: u32| Arc::new(Semaphore::new(count.clamp(1, Host::MAX_SLOTS) as usize));
        let slots = launch.slots.map(|count| self.slots.get_or_insert_with(|| new(count)).clone());
        let run =
            process::run(launch, terms, entry, Mouth(Some((id, self.events.clone()))), fed, slots);
        self.work.spawn(async move {
            run.await;
            Some(id)
        });
        self.running.insert(id, (number, input));
    }
}
