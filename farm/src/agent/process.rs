//! One task. It has a process group of its own, which is ended as a whole.

use std::ffi::OsString;
use std::future::pending;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::GRACE;
use super::register::Entry;
use crate::Status;
use crate::files::Outgoing;
use crate::protocol::{CHUNK, Event, Launch, Stream, Terms};

/// After its group has been killed, a pipe is read until it has been quiet for so long, or has given more
/// than a pipe holds. Whoever still has it has left the group.
const QUIET: Duration = Duration::from_millis(100);
const LARGEST_PIPE: usize = 1 << 20;

/// The way to the task's client, if it has one.
pub(super) struct Mouth(pub(super) Option<(u64, mpsc::Sender<(u64, Event)>)>);

impl Mouth {
    async fn say(&self, event: Event) {
        if let Some((id, events)) = &self.0 {
            // If the client has gone, the task is about to be stopped.
            let _ = events.send((*id, event)).await;
        }
    }
}

/// Kills the group if the task is dropped half done.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        // It may have ended by itself.
        let _ = self.0.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

pub(super) async fn run(
    launch: Launch,
    terms: Arc<Terms>,
    entry: Entry,
    mouth: Mouth,
    input: mpsc::Receiver<Vec<u8>>,
    slots: Option<Arc<Semaphore>>,
) {
    let slot = tokio::select! {
        biased;
        _ = entry.stopped() => None,
        slot = async { slots.as_ref()?.acquire().await.ok() } => Some(slot),
    };
    let started = Instant::now();
    let status = match slot.as_ref().map(|_| spawn(&launch, &terms)) {
        Some(Ok(child)) => attend(child, &launch, &entry, &mouth, input).await,
        Some(Err(error)) => Status::Failed(format!("cannot be started: {error}")),
        None => Status::Aborted,
    };
    let time = started.elapsed();
    drop(slot);
    for (path, place) in launch.fetches.iter().zip(0..) {
        let fetched = fetch(&Path::new(&terms.directory).join(path), place, &mouth).await;
        if let Err(error) = fetched {
            mouth.say(Event::Refused(format!("cannot fetch {path:?}: {error}"))).await;
        }
    }
    if entry.end(status.clone()) {
        mouth.say(Event::Ended { status, time }).await;
    }
}

async fn fetch(path: &Path, place: u32, mouth: &Mouth) -> io::Result<()> {
    let mut file = Outgoing::open(path).await?;
    while let Some(piece) = file.next().await? {
        mouth.say(Event::File(place, piece)).await;
    }
    Ok(())
}

fn spawn(launch: &Launch, terms: &Terms) -> io::Result<Child> {
    let start = |words: &[OsString]| {
        let (program, arguments) = words.split_first().ok_or(io::Error::other("it is empty"))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&terms.directory).process_group(0);
        command.envs(terms.env.iter().chain(&launch.env).map(|(name, value)| (name, value)));
        command.stdin(if launch.has_input { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    };
    // A shell would know it as a builtin or a script with no `#!`, or else say what is wrong.
    start(&launch.words).or_else(|error| {
        let shell = ["/bin/sh", "-c", "\"$@\"", "sh"].map(OsString::from);
        if launch.words.is_empty() {
            Err(error)
        } else {
            start(&[&shell, &launch.words[..]].concat())
        }
    })
}

async fn attend(
    mut child: Child,
    launch: &Launch,
    entry: &Entry,
    mouth: &Mouth,
    input: mpsc::Receiver<Vec<u8>>,
) -> Status {
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    entry.set_leader(child.id());
    // Each pipe's reader holds a receiver of this until it is done.
    let killed = watch::Sender::new(false);
    let (stdin, out, error) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let out = forward(out, Stream::Out, entry, mouth, killed.subscribe());
    let error = forward(error, Stream::Error, entry, mouth, killed.subscribe());
    let watch = async {
        let verdict = tokio::select! {
            biased;
            status = child.wait() => Ok(status),
            () = sleep(launch.timeout.unwrap_or(Duration::MAX)) => Err((Status::TimedOut, GRACE)),
            grace = entry.stopped() => Err((Status::Aborted, grace)),
            never = feed(stdin, input, mouth) => match never {},
        };
        let is_clean = match &verdict {
            Ok(_) => timeout(GRACE, killed.closed()).await.is_ok(),
            Err((_, grace)) => {
                group.signal(Signal::TERM);
                let _ =
                    timeout(*grace, async { tokio::join!(child.wait(), killed.closed()) }).await;
                false
            }
        };
        if !is_clean {
            group.signal(Signal::KILL);
        }
        (group.0, _) = (None, killed.send(true));
        match verdict {
            Ok(Ok(status)) => status.into(),
            Ok(Err(error)) => Status::Failed(format!("cannot be waited for: {error}")),
            Err((status, _)) => status,
        }
    };
    tokio::join!(watch, out, error).0
}

async fn feed(
    mut stdin: Option<ChildStdin>,
    mut input: mpsc::Receiver<Vec<u8>>,
    mouth: &Mouth,
) -> std::convert::Infallible {
    while let Some(pipe) = &mut stdin {
        match input.recv().await {
            Some(bytes) if !bytes.is_empty() && pipe.write_all(&bytes).await.is_ok() => {
                mouth.say(Event::Fed).await;
            }
            _ => stdin = None,
        }
    }
    pending().await
}

async fn forward(
    pipe: Option<impl AsyncRead + Unpin>,
    stream: Stream,
    entry: &Entry,
    mouth: &Mouth,
    mut killed: watch::Receiver<bool>,
) {
    let (Some(mut pipe), mut late) = (pipe, 0) else { return };
    while late <= LARGEST_PIPE {
        let mut bytes = Vec::with_capacity(CHUNK);
        let len = tokio::select! {
            biased;
            len = pipe.read_buf(&mut bytes) => len.unwrap_or(0),
            () = async { drop(killed.wait_for(|&killed| killed).await); sleep(QUIET).await } => 0,
        };
        if len == 0 {
            return;
        }
        late += if *killed.borrow() { len } else { 0 };
        entry.note_output(&bytes);
        mouth.say(Event::Output(stream, bytes)).await;
    }
}
