//! The standard input, for a rank 0 on another host.
//!
//! It is only looked at, and taken once the rank has read it. So what the rank leaves is there for the next command, as
//! in a shell's `while read` loop.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{RecvFlags, recv};
use tokio::sync::oneshot;

/// Each piece costs a round trip.
const PIECE: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Piece {
    /// None at the end.
    pub(super) bytes: Vec<u8>,
    /// They are still in the input.
    is_left: bool,
}

/// Without std's buffer, which reads ahead.
fn input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn peek() -> io::Result<Piece> {
    let (mut input, mut bytes) = (input()?, vec![0; PIECE]);
    let kind = input.metadata()?.file_type();
    // Whoever shares it may have made it non-blocking.
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::IN)], None))?;
    let (len, is_left) = match () {
        () if kind.is_file() => (input.read_at(&mut bytes, (&input).stream_position()?)?, true),
        () if kind.is_socket() => (recv(&input, &mut bytes[..], RecvFlags::PEEK)?.0, true),
        #[cfg(target_os = "linux")]
        () if kind.is_fifo() => {
            let (mut copy, writer) = io::pipe()?;
            let len = rustix::pipe::tee(&input, writer, PIECE, rustix::pipe::SpliceFlags::empty())?;
            copy.read_exact(&mut bytes[..len]).map(|()| (len, true))?
        }
        () => (input.read(&mut bytes)?, false),
    };
    bytes.truncate(len);
    Ok(Piece { bytes, is_left })
}

impl Piece {
    /// A thread waits for it, since that may take for ever. An input that cannot be read has ended, as `nohup` has it.
    pub(super) fn next() -> oneshot::Receiver<Self> {
        let (found, piece) = oneshot::channel();
        std::thread::spawn(move || found.send(peek().unwrap_or_default()));
        piece
    }

    /// The rank has read so many of its bytes.
    pub(super) fn take(self, len: u32) {
        let len = self.bytes.len().min(len as usize) * usize::from(self.is_left);
        // They have been seen there, so it does not block.
        let _ = input().and_then(|mut input| input.read_exact(&mut vec![0; len]));
    }
}
