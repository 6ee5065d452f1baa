//! A client's end of its connection to one agent.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::files::Outgoing;
use crate::protocol::{self, Event, Request, Terms};
use crate::reach::{self, Connection, Payload};
use crate::{Error, Host, Result, Settings, lock};

/// How long an agent has to end its tasks and say so.
const FAREWELL: Duration = Duration::from_secs(3);
/// How many files are remembered as sent.
const REMEMBERED: usize = 4096;
/// How many hosts are dialled at once.
const DIALS: usize = 64;

/// Whom each number's events go to, and the last number. There are none once the connection has ended.
type Routes = Mutex<(Option<HashMap<u64, mpsc::Sender<Event>>>, u64)>;

/// The connection is served by tasks of the runtime that opened it.
pub struct Session {
    /// Whose agent it is.
    pub host: Host,
    /// The cores that the agent may use.
    pub cores: u32,
    requests: mpsc::Sender<(u64, Request)>,
    routes: Arc<Routes>,
    leave: watch::Sender<bool>,
    /// Why the connection has ended.
    ended: watch::Receiver<Option<String>>,
    /// The length and time of change of each file when it was sent. One file is sent at a time.
    sent: tokio::sync::Mutex<HashMap<PathBuf, (u64, Option<SystemTime>)>>,
}

/// The requests and events that have one number.
pub struct Exchange<'s> {
    session: &'s Session,
    id: u64,
    events: mpsc::Receiver<Event>,
}

impl Session {
    /// A session with each host, in their order.
    pub async fn open_all(hosts: &[Host], settings: &Settings) -> Vec<Result<Self>> {
        let payload = Payload::default();
        let opens: Vec<_> = hosts.iter().map(|host| Self::open(host, settings, &payload)).collect();
        stream::iter(opens).buffered(DIALS).collect().await
    }

    async fn open(host: &Host, settings: &Settings, payload: &Payload) -> Result<Self> {
        let unreachable = |reason| Error::Unreachable { host: host.to_string(), reason };
        let directory = settings.workdir.clone().map_or_else(std::env::current_dir, Ok);
        let directory = directory.map_err(|e| unreachable(format!("no current directory: {e}")))?;
        let own_name = (OsString::from("CONVOKE_HOST"), host.login().into());
        let terms = Terms {
            client: sysinfo::System::host_name().unwrap_or_default(),
            // This machine's agent sees the end of its pipe, and Ctrl-Z must not lose it.
            liveness: host.name().and(settings.liveness),
            directory: directory.into(),
            makes_directory: settings.makes_workdir,
            env: [own_name].into_iter().chain(settings.env.iter().cloned()).collect(),
        };
        let connection = Connection::open(host, settings, payload).await.map_err(unreachable)?;
        let ((requests, queue), (leave, leaving)) = (mpsc::channel(16), watch::channel(false));
        let (routes, (end, ended)) =
            (Arc::new(Mutex::new((Some(HashMap::new()), 0))), watch::channel(None));
        tokio::spawn(serve(connection, terms.liveness, queue, routes.clone(), leaving, end));
        let sent = Default::default();
        let this = Self { host: host.clone(), cores: 0, requests, routes, leave, ended, sent };
        // An agent goes on beating while it waits for a file server that has hung.
        let settled = reach::patiently(async { Ok(this.ask(Request::Settle(terms)).await) }).await;
        match settled.map_err(|error| unreachable(error.to_string()))?? {
            Event::Settled { cores } => Ok(Self { cores, ..this }),
            other => Err(this.refusal(other)),
        }
    }

    /// The error for an answer that is not the one wanted.
    pub fn refusal(&self, event: Event) -> Error {
        let reason = match event {
            Event::Refused(reason) => reason,
            _ => "its agent's answer does not fit the question".into(),
        };
        Error::Unreachable { host: self.host.to_string(), reason }
    }

    /// Takes a fresh number.
    pub fn exchange(&self) -> Exchange<'_> {
        let ((route, events), (routes, last)) = (mpsc::channel(4), &mut *lock(&self.routes));
        *last += 1;
        routes.as_mut().map(|routes| routes.insert(*last, route));
        Exchange { session: self, id: *last, events }
    }

    /// For a request that has one answer.
    pub async fn ask(&self, request: Request) -> Result<Event> {
        let mut exchange = self.exchange();
        exchange.send(request).await;
        exchange.next().await
    }

    /// Copies the file `from` here `to` there, unless it has been sent as it is. The outer error is the
    /// connection's, and the inner the file's.
    pub async fn put(&self, from: &Path, to: &Path) -> Result<Result<(), String>> {
        let (mut sent, mut exchange) = (self.sent.lock().await, self.exchange());
        let metadata = tokio::fs::metadata(from).await;
        let stamp = metadata.map_or((0, None), |file| (file.len(), file.modified().ok()));
        if sent.get(to) == Some(&stamp) {
            return Ok(Ok(()));
        }
        let copy = async {
            let mut file = Outgoing::open(from).await?;
            while let Some(piece) = file.next().await? {
                exchange.send(Request::File(to.into(), piece)).await;
            }
            std::io::Result::Ok(())
        };
        let reason = match copy.await {
            Err(error) => error.to_string(),
            Ok(()) => match exchange.next().await? {
                Event::Done => {
                    let is_full = sent.len() >= REMEMBERED;
                    sent.retain(|_, _| !is_full);
                    sent.insert(to.into(), stamp);
                    return Ok(Ok(()));
                }
                other => self.refusal(other).to_string(),
            },
        };
        Ok(Err(format!("cannot send {from:?}: {reason}")))
    }

    /// Completes when the connection has ended.
    pub async fn lost(&self) -> Error {
        let mut ended = self.ended.clone();
        let reason = ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        Error::Unreachable { host: self.host.to_string(), reason: reason.unwrap_or_default() }
    }

    /// Has the agent end our tasks, and waits until it has.
    pub async fn close(&self) {
        self.leave.send_replace(true);
        self.lost().await;
    }
}

async fn serve(
    Connection { mut reader, writer, carrier }: Connection,
    liveness: Option<Duration>,
    queue: mpsc::Receiver<(u64, Request)>,
    routes: Arc<Routes>,
    mut leaving: watch::Receiver<bool>,
    end: watch::Sender<Option<String>>,
) {
    let read = async {
        loop {
            let (id, event) = protocol::receive(&mut reader, liveness).await?;
            let route = lock(&routes).0.as_ref().and_then(|routes| routes.get(&id).cloned());
            if let Some(route) = route {
                // Nobody may be waiting for it any more.
                let _ = route.send(event).await;
            }
        }
    };
    let write = async {
        // If writing fails, reading tells why. Dropping the writer is what tells the agent to end.
        tokio::select! {
            _ = protocol::send_all(writer, queue, liveness) => {}
            _ = leaving.wait_for(|&leaving| leaving) => {}
        }
        timeout(FAREWELL, std::future::pending()).await.map_err(Into::into)
    };
    let Err(error): std::io::Result<std::convert::Infallible> = tokio::select! {
        ended = read => ended,
        ended = write => ended,
    };
    end.send_replace(Some(reach::explain(&error, carrier).await));
    lock(&routes).0 = None;
}

impl Exchange<'_> {
    /// If the connection has ended, [`next`](Self::next) says so.
    pub async fn send(&self, request: Request) {
        let _ = self.session.requests.send((self.id, request)).await;
    }

    /// The next event. One that is not taken soon holds up those of the session's other exchanges.
    pub async fn next(&mut self) -> Result<Event> {
        match self.events.recv().await {
            Some(event) => Ok(event),
            None => Err(self.session.lost().await),
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        lock(&self.session.routes).0.as_mut().map(|routes| routes.remove(&self.id));
    }
}
