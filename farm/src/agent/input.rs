//! A task's standard input. Its client learns how much has been read, so that it can leave the rest in its own.

use std::convert::Infallible;
use std::io::{self, PipeReader};
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::sync::mpsc;

use super::process::EventSender;
use crate::protocol::Event;

/// No event tells that a pipe is empty. So it is watched for this long, which is less than a timer's tick, and then
/// looked at after ever longer pauses.
const BUSY_POLL: Duration = Duration::from_micros(300);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Input {
    pub(super) reader: PipeReader,
    writer: Option<Sender>,
    pieces: mpsc::Receiver<Vec<u8>>,
    /// Of the latest piece.
    written: usize,
}

impl Input {
    pub(super) fn new(pieces: mpsc::Receiver<Vec<u8>>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self { reader, writer: Some(Sender::from_owned_fd(writer.into())?), pieces, written: 0 })
    }

    fn unread(&self) -> usize {
        rustix::io::ioctl_fionread(&self.reader).unwrap_or(0) as usize
    }

    pub(super) async fn feed(&mut self, to_client: &EventSender) -> Infallible {
        while let Some(bytes) = self.pieces.recv().await.filter(|bytes| !bytes.is_empty()) {
            while let (Some(pipe), rest @ [_, ..]) = (&mut self.writer, &bytes[self.written..]) {
                match pipe.write(rest).await {
                    Ok(len) => self.written += len,
                    Err(_) => self.writer = None,
                }
            }
            let written = Instant::now();
            while self.unread() > 0 {
                match written.elapsed() {
                    waited if waited < BUSY_POLL => std::thread::yield_now(),
                    waited => tokio::time::sleep(LONGEST_PAUSE.min(waited)).await,
                }
            }
            self.report(to_client).await;
        }
        self.writer = None;
        std::future::pending().await
    }

    /// Says how much of the latest piece has been read, unless that has been said.
    pub(super) async fn report(&mut self, to_client: &EventSender) {
        if self.written > 0 {
            to_client.send(Event::Fed(self.written.saturating_sub(self.unread()) as u32)).await;
            self.written = 0;
        }
    }
}
