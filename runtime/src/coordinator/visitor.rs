//! One connection to the coordinator.

use std::io::{self, BufRead, Chain, Cursor, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use convoke_core::Cause;
use convoke_core::internals::{Introduction, Learnt, Notice};
use mio::net::TcpStream;

use super::udp_listener::Call;

/// What is the same for every rank, and then the visitor's own last notice.
type Answer = Chain<Cursor<Arc<[u8]>>, Cursor<[u8; Notice::LEN]>>;

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub(super) struct Visitor {
    stream: Box<dyn Stream>,
    introduction: Introduction,
    pub(super) from: IpAddr,
    /// It calls from the coordinator's own host.
    pub(super) is_near: bool,
    /// The one socket of a board that calls by UDP.
    pub(super) socket: Option<SocketAddr>,
    /// When it last applied, if it is a board. One that is switched off closes no connection, so
    /// boards apply again and again.
    pub(super) reminded: Option<Instant>,
    /// The visitor closes once it has this.
    answer: Option<Answer>,
}

impl Visitor {
    pub(super) fn over_tcp(stream: TcpStream, introduction: Introduction) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let from = stream.peer_addr()?.ip().to_canonical();
        let is_near = from.is_loopback() || from == stream.local_addr()?.ip().to_canonical();
        let (stream, socket) = (Box::new(stream), None);
        Ok(Self { stream, introduction, from, is_near, socket, reminded: None, answer: None })
    }

    pub(super) fn over_udp(call: Call, socket: SocketAddr, introduction: Introduction) -> Self {
        let (stream, from, reminded) = (Box::new(call), socket.ip(), Some(Instant::now()));
        let socket = Some(socket);
        Self { stream, introduction, from, is_near: false, socket, reminded, answer: None }
    }

    /// Reads up to the next notice. An error means that the connection is of no further use.
    pub(super) fn listen(&mut self) -> Result<Option<Notice>, Cause> {
        let mut learnt = Ok(Learnt::Nothing);
        loop {
            self.speak();
            if let Learnt::Notice(notice) = learnt? {
                return Ok(Some(notice));
            }
            learnt = match self.stream.read(self.introduction.space()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Ok(len @ 1..) => self.introduction.received(len),
                _ => Err(Cause::Closed),
            };
        }
    }

    /// If this fails the visitor has gone, which the next read shows.
    fn speak(&mut self) {
        while let bytes @ [_, ..] = self.introduction.outgoing()
            && let Ok(len @ 1..) = self.stream.write(bytes)
        {
            self.introduction.sent(len);
        }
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
