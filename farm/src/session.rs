//! A client's end of its connection to one agent.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::agent::GRACE;
use crate::files::Outgoing;
use crate::protocol::{self, Event, Notice, Request, Terms};
use crate::reach::{self, Connection, Loss, Payload};
use crate::sync::lock;
use crate::{Error, Host, Result, Settings};

/// How long an agent has to end its tasks and say so.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
/// How long it has to hear that we are about to be stopped.
const WARNING: Duration = Duration::from_secs(2);

/// Whom each number's events go to, and the last number. There are none once the connection has ended.
type Routes = Mutex<(Option<HashMap<u64, mpsc::Sender<Event>>>, u64)>;

/// The connection is served by tasks of the runtime that opened it.
pub struct Session {
    /// Whose agent it is.
    pub host: Host,
    /// The cores that the agent may use.
    pub(crate) cores: u32,
    /// How many tasks at once its limits allow.
    pub(crate) capacity: u32,
    requests: mpsc::Sender<(u64, Request)>,
    routes: Arc<Routes>,
    leave: watch::Sender<bool>,
    liveness: Option<Duration>,
    ended: watch::Receiver<Option<Loss>>,
    /// One file is sent at a time.
    sending: tokio::sync::Mutex<()>,
}

/// The requests and events that have one number.
pub struct Exchange<'s> {
    session: &'s Session,
    id: u64,
    events: mpsc::Receiver<Event>,
}

impl Session {
    pub(crate) async fn open(host: &Host, settings: &Settings, payload: &Payload) -> Result<Self> {
        let unreachable = |reason| Error::Unreachable { host: host.to_string(), reason };
        let directory = settings.workdir.clone().map_or_else(std::env::current_dir, Ok);
        let directory = directory.map_err(|e| unreachable(format!("no current directory: {e}")))?;
        let own_name = (OsString::from("CONVOKE_HOST"), host.login().into());
        let terms = Terms {
            client: sysinfo::System::host_name().unwrap_or_default(),
            // This machine's agent sees the end of its pipe.
            liveness: host.name().and(settings.liveness),
            directory: directory.into(),
            makes_directory: settings.makes_workdir,
            env: [own_name].into_iter().chain(settings.env.iter().cloned()).collect(),
            shell: settings.shell.clone(),
        };
        let connection = Connection::open(host, settings, payload).await.map_err(unreachable)?;
        let ((requests, queue), (leave, leaving)) = (mpsc::channel(16), watch::channel(false));
        let (routes, (end, ended)) =
            (Arc::new(Mutex::new((Some(HashMap::new()), 0))), watch::channel(None));
        tokio::spawn(serve(connection, terms.liveness, queue, routes.clone(), leaving, end));
        let (host, liveness, (cores, capacity, sending)) =
            (host.clone(), terms.liveness, Default::default());
        let this =
            Self { host, cores, capacity, requests, routes, leave, liveness, ended, sending };
        // An agent goes on beating while it waits for a file server that has hung.
        let settled =
            reach::with_timeout(async { Ok(this.ask(Request::Settle(terms)).await) }).await;
        match settled.map_err(|error| unreachable(error.to_string()))?? {
            Event::Settled { cores, capacity } => Ok(Self { cores, capacity, ..this }),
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

    /// Copies the file `from` here `to` there. The outer error is the connection's, and the inner the file's.
    pub async fn put(&self, from: &Path, to: &Path) -> Result<Result<(), String>> {
        let (_turn, mut exchange) = (self.sending.lock().await, self.exchange());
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
                Event::Done => return Ok(Ok(())),
                other => self.refusal(other).to_string(),
            },
        };
        Ok(Err(format!("cannot send {from:?}: {reason}")))
    }

    /// Stops our tasks, or lets them go on.
    pub async fn suspend(&self, is_suspended: bool) {
        // An agent that has not heard gives us up, and ends them.
        let _ = timeout(WARNING, self.ask(Request::Suspend(is_suspended))).await;
    }

    /// Passes a signal on to our tasks.
    pub async fn signal(&self, notice: Notice) {
        self.exchange().send(Request::Signal(notice)).await;
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.ended.borrow().is_some()
    }

    async fn loss(&self) -> Loss {
        let mut ended = self.ended.clone();
        ended.wait_for(Option::is_some).await.ok().and_then(|loss| loss.clone()).unwrap_or_default()
    }

    /// Completes when the connection has ended.
    pub async fn lost(&self) -> Error {
        Error::Unreachable { host: self.host.to_string(), reason: self.loss().await.reason }
    }

    /// After the connection has ended, completes when none of our tasks can be running any more. An agent that is
    /// cut off may have heard us until then, and ends them once it has missed us.
    pub(crate) async fn outlive_tasks(&self) {
        let silence = self.liveness.unwrap_or_default().saturating_add(GRACE);
        let silence = if self.loss().await.agent_has_ended { Duration::ZERO } else { silence };
        tokio::time::sleep(silence.saturating_add(GRACE)).await;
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
    end: watch::Sender<Option<Loss>>,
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
        timeout(SHUTDOWN_GRACE, std::future::pending()).await.map_err(Into::into)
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
