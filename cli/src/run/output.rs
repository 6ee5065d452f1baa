//! Forwarding the ranks' output in whole lines, of which one that is redrawn after a carriage return counts as many.
//!
//! A task for each pipe gathers lines, and one thread for each destination writes them. So lines
//! never mix, even when both streams lead to one file, and a slow reader holds up the ranks that
//! write to it but not the supervisor.

use std::io::{self, Write};
use std::time::Duration;

use convoke::Rank;
pub(super) use convoke_farm::internals::Stream;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// A longer line is passed on in pieces, between which other ranks' lines may come.
const LONGEST_LINE: usize = 16 << 20;
/// How long a pipe must be quiet before its unfinished line counts as a prompt, or as its last.
const QUIET: Duration = Duration::from_millis(100);

struct Piece {
    /// None for the supervisor's own words.
    rank: Option<Rank>,
    stream: Stream,
    bytes: Vec<u8>,
}

/// Room in the queue for a line of the supervisor's own.
pub(super) struct Room<'a>(mpsc::Permit<'a, Piece>);

impl Room<'_> {
    pub(super) fn say(self, words: &str) {
        self.print(format!("convoke: {words}\n"));
    }

    fn print(self, lines: String) {
        self.0.send(Piece { rank: None, stream: Stream::Error, bytes: lines.into_bytes() });
    }
}

/// A file or terminal, and the pipes that lead to it.
struct Destination {
    pieces: mpsc::Sender<Piece>,
    readers: JoinSet<()>,
    written: oneshot::Receiver<io::Result<()>>,
}

impl Destination {
    fn start(tagged: bool) -> io::Result<Self> {
        let ((pieces, mut queue), (done, written)) = (mpsc::channel(16), oneshot::channel());
        let mut writer = Writer { tagged, unfinished: None, has_returned: false };
        std::thread::Builder::new().spawn(move || {
            let outcome = std::iter::from_fn(|| queue.blocking_recv())
                .try_for_each(|piece| writer.write(&piece));
            done.send(outcome)
        })?;
        Ok(Self { pieces, readers: JoinSet::new(), written })
    }

    async fn closed(&mut self) {
        while self.readers.join_next().await.is_some() {}
    }

    /// There is none if the writer has stopped, and its own error then follows.
    async fn room(&self) -> Option<Room<'_>> {
        self.pieces.reserve().await.ok().map(Room)
    }

    async fn finish(mut self, last_words: Vec<String>, summary: Option<String>) -> io::Result<()> {
        self.closed().await;
        for words in last_words {
            self.room().await.into_iter().for_each(|room| room.say(&words));
        }
        if let Some(lines) = summary
            && let Some(room) = self.room().await
        {
            room.print(lines);
        }
        drop(self.pieces);
        self.written.await.map_err(io::Error::other)?
    }
}

pub(super) struct Output {
    errors: Destination,
    /// None if the standard output leads to the same place.
    out: Option<Destination>,
    ending: watch::Sender<bool>,
}

impl Output {
    pub(super) fn start(tagged: bool) -> io::Result<Self> {
        let out = (!streams_are_one()?).then(|| Destination::start(tagged)).transpose()?;
        Ok(Self { errors: Destination::start(tagged)?, out, ending: watch::Sender::new(false) })
    }

    /// With `prompts`, an unfinished line is shown once the rank has gone quiet.
    pub(super) fn forward(
        &mut self,
        rank: Rank,
        stream: Stream,
        mut pipe: impl AsyncRead + Send + Unpin + 'static,
        prompts: bool,
    ) {
        let out = self.out.as_mut().filter(|_| stream == Stream::Out);
        let Destination { pieces, readers, .. } = out.unwrap_or(&mut self.errors);
        let (pieces, mut ending) = (pieces.clone(), self.ending.subscribe());
        let pass_on = async move |bytes: Vec<u8>| {
            bytes.is_empty() || pieces.send(Piece { rank: Some(rank), stream, bytes }).await.is_ok()
        };
        readers.spawn(async move {
            let (mut line, mut is_redrawn) = (Vec::new(), false);
            loop {
                let old = line.len();
                line.reserve(16 << 10);
                let whole = tokio::select! {
                    biased;
                    read = pipe.read_buf(&mut line) => match read {
                        Ok(0) | Err(_) => break,
                        Ok(_) if line.len() > LONGEST_LINE => line.len(),
                        Ok(_) => whole_lines(&line, old),
                    },
                    () = sleep(QUIET), if old > 0 && (prompts || is_redrawn || line.ends_with(b"\r")) => old,
                    // A process outside the job may have been handed the pipe.
                    () = async { drop(ending.wait_for(|&ending| ending).await); sleep(QUIET).await } => break,
                };
                if whole > 0 {
                    is_redrawn = line[whole - 1] == b'\r' || is_redrawn && !line[..whole].contains(&b'\n');
                    let rest = line.split_off(whole);
                    if !pass_on(std::mem::replace(&mut line, rest)).await {
                        return;
                    }
                }
            }
            pass_on(line).await;
        });
    }

    pub(super) async fn room(&self) -> Option<Room<'_>> {
        self.errors.room().await
    }

    /// Completes if output can no longer be written.
    pub(super) async fn broken(&self) {
        tokio::select! {
            () = self.errors.pieces.closed() => {}
            () = self.out.as_ref().unwrap_or(&self.errors).pieces.closed() => {}
        }
    }

    /// Completes when every pipe has been closed.
    pub(super) async fn closed(&mut self) {
        for destination in self.out.iter_mut().chain([&mut self.errors]) {
            destination.closed().await;
        }
    }

    /// Writes all that the ranks have left, and after their errors `last_words` and the `summary`.
    pub(super) async fn finish(
        self,
        last_words: Vec<String>,
        summary: Option<String>,
    ) -> io::Result<()> {
        self.ending.send_replace(true);
        let errors = self.errors.finish(last_words, summary).await;
        match self.out {
            Some(out) => out.finish(Vec::new(), None).await.and(errors),
            None => errors,
        }
    }
}

/// How many of the `bytes` can be passed on, if none before `old` could. A carriage return at the end may be a CRLF's.
fn whole_lines(bytes: &[u8], old: usize) -> usize {
    let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && at + 1 < bytes.len();
    (old.saturating_sub(1)..bytes.len()).rfind(ends_line).map_or(0, |end| end + 1)
}

fn streams_are_one() -> io::Result<bool> {
    let (out, error) = (rustix::fs::fstat(io::stdout())?, rustix::fs::fstat(io::stderr())?);
    Ok((out.st_dev, out.st_ino) == (error.st_dev, error.st_ino))
}

struct Writer {
    tagged: bool,
    /// Whose line the destination ends in the middle of.
    unfinished: Option<(Option<Rank>, Stream)>,
    has_returned: bool,
}

impl Writer {
    /// Nothing is added to the bytes of one rank, but a newline before another's follow.
    fn write(&mut self, &Piece { rank, stream, ref bytes }: &Piece) -> io::Result<()> {
        let unfinished = &mut self.unfinished;
        let mut continues = *unfinished == Some((rank, stream));
        let mut text = if unfinished.is_some() && !continues { vec![b'\n'] } else { Vec::new() };
        *unfinished = (!bytes.ends_with(b"\n")).then_some((rank, stream));
        match rank.filter(|_| self.tagged) {
            None => text.extend_from_slice(bytes),
            Some(rank) => {
                for line in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
                    // What follows a carriage return is written over the tag.
                    if !continues || self.has_returned && line != b"\n" {
                        write!(text, "[{rank}] ")?;
                    }
                    (continues, self.has_returned) =
                        (!line.ends_with(b"\n"), line.ends_with(b"\r"));
                    text.extend_from_slice(line);
                }
            }
        }
        match stream {
            Stream::Out => io::stdout().write_all(&text).and_then(|()| io::stdout().flush()),
            Stream::Error => io::stderr().write_all(&text),
        }
    }
}
