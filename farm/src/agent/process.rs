//! One task, from its wait for a slot to the files that it has written.

use std::future::pending;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::GRACE;
use super::group::Group;
use super::input::Input;
use super::registry::Entry;
use super::slots::Slots;
use super::spawn::spawn;
use crate::Status;
use crate::files::{CHUNK, Outgoing, Stamp, digest};
use crate::protocol::{Event, Launch, Stream, Terms};
use crate::shell::SLOT;

/// Once a task is over, a pipe is read until it has been quiet for so long, or has given more than a pipe holds.
const QUIET: Duration = Duration::from_millis(100);
const LARGEST_PIPE: usize = 1 << 20;
/// For so many graces, processes that a task has left behind may hold its output.
const LINGERING: u32 = 5;
const LEFT_BEHIND: &str = "processes that it left behind still held its output 5 s later, and were killed: \
    have it `wait` for them, end them, or send their output elsewhere";

/// The way to the task's client, if it has one.
pub(super) struct EventSender(pub(super) Option<(u64, mpsc::Sender<(u64, Event)>)>);

impl EventSender {
    pub(super) async fn send(&self, event: Event) {
        if let Some((id, events)) = &self.0 {
            // If the client has gone, the task is about to be stopped.
            let _ = events.send((*id, event)).await;
        }
    }
}

pub(super) struct Process {
    pub(super) launch: Launch,
    pub(super) terms: Arc<Terms>,
    pub(super) entry: Entry,
    pub(super) to_client: EventSender,
    pub(super) is_suspended: watch::Sender<bool>,
}

impl Process {
    pub(super) async fn run(mut self, pieces: mpsc::Receiver<Vec<u8>>, slots: Option<Arc<Slots>>) {
        let directory = Path::new(&self.terms.directory);
        let paths: Vec<_> = self.launch.fetches.iter().map(|path| directory.join(path)).collect();
        let ready = async {
            let slot = async { slots.as_ref()?.take().await }.await;
            let stamps = old_files(&paths).await;
            self.until_suspended(false).await;
            (slot, stamps)
        };
        let ready = tokio::select! {
            biased;
            _ = self.entry.stopped() => None,
            ready = ready => Some(ready),
        };
        let Some((slot, stamps)) = ready else {
            return self.end(Status::Aborted, Duration::ZERO).await;
        };
        self.launch
            .env
            .extend(slot.iter().map(|slot| (SLOT.into(), slot.number.to_string().into())));
        let started = Instant::now();
        let status = self.start(pieces).await;
        let status = status.unwrap_or_else(|e| Status::Failed(format!("cannot be started: {e}")));
        let time = started.elapsed();
        drop(slot);
        for ((path, before), place) in paths.iter().zip(stamps).zip(0..) {
            if let Err(error) = self.fetch(path, before, place).await {
                let path = &self.launch.fetches[place as usize];
                self.to_client
                    .send(Event::Refused(format!("cannot fetch {path:?}: {error}")))
                    .await;
            }
        }
        self.end(status, time).await;
    }

    async fn end(&self, status: Status, time: Duration) {
        if self.entry.end(status.clone()) {
            self.to_client.send(Event::Ended { status, time }).await;
        }
    }

    async fn fetch(&self, path: &Path, before: Option<Old>, place: u32) -> io::Result<()> {
        let now = Stamp::of(path).await?;
        if let Some((stamp, bytes)) = before.filter(|old| old.0.is_like(now))
            && (stamp == now || digest(path).await? == bytes)
        {
            self.to_client.send(Event::Unwritten(place)).await;
            if stamp == now {
                return Ok(());
            }
        }
        let mut file = Outgoing::open(path).await?;
        while let Some(piece) = file.next().await? {
            self.to_client.send(Event::File(place, piece)).await;
        }
        Ok(())
    }

    async fn start(&self, pieces: mpsc::Receiver<Vec<u8>>) -> io::Result<Status> {
        let mut input = self.launch.has_input.then(|| Input::new(pieces)).transpose()?;
        let (reader, watchdog) =
            (input.as_ref().map(|input| &input.reader), self.entry.watchdog()?);
        let (child, group) = spawn(&self.launch, &self.terms, reader, &watchdog)?;
        let feed = async {
            let Some(input) = &mut input else { return pending().await };
            input.feed(&self.to_client).await
        };
        let status = tokio::select! {
            biased;
            status = self.supervise(child, group) => status,
            never = feed => match never {},
        };
        if let Some(input) = &mut input {
            input.report(&self.to_client).await;
        }
        Ok(status)
    }

    async fn supervise(&self, mut child: Child, group: Group) -> Status {
        self.entry.set_leader(child.id());
        // Each pipe's reader holds a receiver of this until it is done.
        let is_over = watch::Sender::new(false);
        let out = self.forward(child.stdout.take(), Stream::Out, is_over.subscribe());
        let error = self.forward(child.stderr.take(), Stream::Error, is_over.subscribe());
        let watch = async {
            let life = async {
                let status = child.wait().await;
                self.entry.set_leader(None);
                (status, self.lingers(&group, &is_over).await)
            };
            let verdict = tokio::select! {
                biased;
                ended = life => Ok(ended),
                () = self.run_for(self.launch.timeout.unwrap_or(Duration::MAX), &group) => Err((Status::TimedOut, GRACE)),
                grace = self.entry.stopped() => Err((Status::Aborted, grace)),
            };
            if let Err((_, grace)) = verdict {
                group.signal(Signal::TERM);
                group.signal(Signal::CONT);
                let _ =
                    timeout(grace, async { tokio::join!(child.wait(), is_over.closed()) }).await;
                group.signal(Signal::KILL);
            }
            is_over.send_replace(true);
            verdict
        };
        let (verdict, out_is_held, error_is_held) = tokio::join!(watch, out, error);
        let is_cut_short = matches!(verdict, Ok((_, true))) && (out_is_held || error_is_held);
        // If the first process is killed, a retry must not find the others still at work.
        let is_killed = matches!(&verdict, Ok((Ok(status), _)) if status.code().is_none());
        if !is_cut_short && !is_killed {
            // The client may have been suspended just as the task ended.
            self.is_suspended.borrow().then(|| group.signal(Signal::CONT));
            group.let_go();
        }
        match verdict {
            Ok((Ok(status), _)) if status.success() && is_cut_short && !self.launch.is_rank => {
                Status::Failed(LEFT_BEHIND.into())
            }
            Ok((Ok(status), _)) => status.into(),
            Ok((Err(error), _)) => Status::Failed(format!("cannot be waited for: {error}")),
            Err((status, _)) => status,
        }
    }

    /// Waits for the end of the output, after that of the first process. Returns whether the group has outstayed its
    /// time. A process that has left the session is a daemon, and no longer the task's.
    async fn lingers(&self, group: &Group, readers: &watch::Sender<bool>) -> bool {
        for _ in 0..if self.launch.is_rank { 1 } else { LINGERING } {
            if timeout(GRACE, readers.closed()).await.is_ok() || group.is_empty() {
                return false;
            }
            self.until_suspended(false).await;
        }
        true
    }

    async fn until_suspended(&self, wanted: bool) {
        // It fails only without a sender.
        let _ = self.is_suspended.subscribe().wait_for(|&is| is == wanted).await;
    }

    /// Completes when the `group` has run for so long. It is stopped while its client is.
    async fn run_for(&self, mut left: Duration, group: &Group) {
        let mut since = Instant::now();
        while timeout(left, self.until_suspended(true)).await.is_ok() {
            left = left.saturating_sub(since.elapsed());
            group.signal(Signal::STOP);
            self.until_suspended(false).await;
            group.signal(Signal::CONT);
            since = Instant::now();
        }
    }

    /// Returns whether somebody still holds the pipe.
    async fn forward(
        &self,
        pipe: Option<impl AsyncRead + Send + Unpin + 'static>,
        stream: Stream,
        mut is_over: watch::Receiver<bool>,
    ) -> bool {
        let (Some(mut pipe), mut late) = (pipe, 0) else { return false };
        while late <= LARGEST_PIPE {
            let mut bytes = Vec::with_capacity(CHUNK);
            let len = tokio::select! {
                biased;
                len = pipe.read_buf(&mut bytes) => len.unwrap_or(0),
                () = async { drop(is_over.wait_for(|&is| is).await); sleep(QUIET).await } => break,
            };
            if len == 0 {
                return false;
            }
            late += if *is_over.borrow() { len } else { 0 };
            self.entry.note_output(&bytes);
            self.to_client.send(Event::Output(stream, bytes)).await;
        }
        // To close it would kill a daemon at its next write.
        tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        true
    }
}

/// A file that was there before the task: a stamp that any write will change, and its digest.
type Old = (Stamp, [u8; 32]);

async fn old_files(paths: &[PathBuf]) -> Vec<Option<Old>> {
    let mut all = Vec::new();
    for path in paths {
        let old = async {
            let stamp = Stamp::of(path).await.ok()?;
            stamp.wait_for_next_tick().await;
            Some((stamp, digest(path).await.ok()?))
        };
        all.push(old.await);
    }
    all
}
