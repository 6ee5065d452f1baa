//! A task's standard input. Its client learns how much has been read, so that it can leave the rest in its own.

use std::convert::Infallible;
use std::io::{self, PipeReader};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::sync::mpsc;

use super::process::Mouth;
use crate::protocol::Event;

/// No event tells that a pipe is empty, so it is looked at after ever longer pauses.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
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

    pub(super) async fn feed(&mut self, mouth: &Mouth) -> Infallible {
        while let Some(bytes) = self.pieces.recv().await.filter(|bytes| !bytes.is_empty()) {
            while let (Some(pipe), rest @ [_, ..]) = (&mut self.writer, &bytes[self.written..]) {
                match pipe.write(rest).await {
                    Ok(len) => self.written += len,
                    Err(_) => self.writer = None,
                }
            }
            let mut pause = SHORTEST_PAUSE;
            while self.unread() > 0 {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            self.report(mouth).await;
        }
        self.writer = None;
        std::future::pending().await
    }

    /// Says how much of the latest piece has been read, unless that has been said.
    pub(super) async fn report(&mut self, mouth: &Mouth) {
        if self.written > 0 {
            mouth.say(Event::Fed(self.written.saturating_sub(self.unread()) as u32)).await;
            self.written = 0;
        }
    }
}
