//! One connection to the coordinator.

use std::io::{self, BufRead, Chain, Cursor, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use convoke_core::Cause;
use convoke_core::transport::{Introduction, Learnt, Notice};
use mio::net::TcpStream;

/// What is the same for every rank, and then the visitor's own last notice.
type Answer = Chain<Cursor<Arc<[u8]>>, Cursor<[u8; Notice::LEN]>>;

pub(super) struct Visitor {
    stream: TcpStream,
    introduction: Introduction,
    pub(super) from: IpAddr,
    /// It calls from the coordinator's own host.
    pub(super) is_near: bool,
    /// When it last applied, if it is a board. One that is switched off closes no connection, so
    /// boards apply again and again.
    pub(super) reminded: Option<Instant>,
    /// The visitor closes once it has this.
    answer: Option<Answer>,
}

impl Visitor {
    pub(super) fn new(stream: TcpStream, introduction: Introduction) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let from = stream.peer_addr()?.ip().to_canonical();
        let is_near = from.is_loopback() || from == stream.local_addr()?.ip().to_canonical();
        Ok(Self { stream, introduction, from, is_near, reminded: None, answer: None })
    }

    /// Reads up to the next notice. An error means that the connection is of no further use.
    pub(super) fn listen(&mut self) -> Result<Option<Notice>, Cause> {
        let mut learnt = Ok(Learnt::Nothing);
        loop {
            // The handshake is far shorter than any socket's buffer.
            let outgoing = self.introduction.outgoing();
            let written = self.stream.write_all(outgoing).map_err(|_| Cause::Closed);
            self.introduction.sent(outgoing.len());
            if let Learnt::Notice(notice) = learnt? {
                return Ok(Some(notice));
            }
            written?;
            learnt = match self.stream.read(self.introduction.space()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Ok(len @ 1..) => self.introduction.received(len),
                _ => Err(Cause::Closed),
            };
        }
    }

    /// If this fails the visitor has gone, which the next read shows.
    pub(super) fn speak(&mut self) {
        while let Some(answer) = &mut self.answer
            && let Ok(bytes @ [_, ..]) = answer.fill_buf()
            && let Ok(len @ 1..) = self.stream.write(bytes)
        {
            answer.consume(len);
        }
    }

    pub(super) fn tell(&mut self, shared: Arc<[u8]>, last: Notice) {
        self.answer = Some(Cursor::new(shared).chain(Cursor::new(last.to_bytes())));
        self.speak();
    }

    pub(super) fn has_answer(&self) -> bool {
        self.answer.is_some()
    }
}
