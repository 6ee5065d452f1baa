//! One non-blocking connection to a peer.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};

use convoke_core::transport::{ChannelId, LinkError};
use mio::net::TcpStream;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Connecting { backlog: bool },
    Connected,
    Failed(LinkError),
}

pub(crate) struct Socket {
    pub(crate) stream: TcpStream,
    pub(crate) channel: ChannelId,
    state: State,
    /// The end of the stream may lie behind the bytes that are waiting.
    pub(crate) closing: bool,
    /// It is connected, to this host.
    pub(crate) is_local: bool,
}

/// A rank's address is given out only once it listens, so with a `backlog` a refusal is final.
pub(crate) fn dial_error(error: &io::Error, backlog: bool) -> LinkError {
    match error.kind() {
        ErrorKind::ConnectionRefused if backlog => LinkError::Unreachable,
        _ => LinkError::Closed,
    }
}

#[inline]
fn moved(outcome: io::Result<usize>) -> Result<usize, LinkError> {
    match outcome {
        Ok(0) => Err(LinkError::Closed),
        Ok(len) => Ok(len),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        Err(_) => Err(LinkError::Closed),
    }
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, channel: ChannelId, backlog: bool) -> Self {
        Self {
            stream,
            channel,
            state: State::Connecting { backlog },
            closing: false,
            is_local: false,
        }
    }

    pub(crate) fn fail(&mut self) {
        self.state = State::Failed(LinkError::NoSocket);
    }

    #[inline]
    fn is_connected(&mut self) -> Result<bool, LinkError> {
        if self.state == State::Connected { Ok(true) } else { self.finish_connecting() }
    }

    #[cold]
    fn finish_connecting(&mut self) -> Result<bool, LinkError> {
        if let State::Connecting { backlog } = self.state {
            self.state = match self.stream.take_error() {
                Ok(Some(error)) | Err(error) => State::Failed(dial_error(&error, backlog)),
                Ok(None) if self.stream.peer_addr().is_err() => self.state,
                Ok(None) => {
                    self.tune().map_or(State::Failed(LinkError::Closed), |()| State::Connected)
                }
            };
        }
        match self.state {
            State::Failed(error) => Err(error),
            state => Ok(state == State::Connected),
        }
    }

    fn tune(&mut self) -> io::Result<()> {
        let peer = self.stream.peer_addr()?.ip().to_canonical();
        self.is_local = peer.is_loopback() || peer == self.stream.local_addr()?.ip().to_canonical();
        // Loopback has no congestion, and the simplest control costs the least for each packet.
        #[cfg(target_os = "linux")]
        if peer.is_loopback() {
            // Where that is not allowed, the system's own works too.
            let _ = socket2::SockRef::from(&self.stream).set_tcp_congestion(b"reno");
        }
        self.stream.set_nodelay(true)
    }

    #[inline]
    pub(crate) fn read(&mut self, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        if !self.is_connected()? {
            return Ok(0);
        }
        moved(match buffers {
            [[], only] => self.stream.read(only),
            both => self.stream.read_vectored(&mut both.map(IoSliceMut::new)),
        })
    }

    #[inline]
    pub(crate) fn write(&mut self, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        if !self.is_connected()? {
            return Ok(0);
        }
        moved(match buffers {
            [only, []] => self.stream.write(only),
            both => self.stream.write_vectored(&both.map(IoSlice::new)),
        })
    }
}
