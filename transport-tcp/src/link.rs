//! A rank's TCP sockets, as the engine sees them.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use convoke_core::internals::Listener;
use convoke_core::transport::{ChannelId, LinkError};
use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Token};

use crate::poller::{LISTENER, Poller};
use crate::socket::{Socket, dial_error};
use crate::system::may_have_callers;

const BOTH_WAYS: Interest = Interest::READABLE.add(Interest::WRITABLE);
/// After this many transfers in a row, taking a socket out of the poller is worth two system calls.
const LONG_STREAK: u32 = 64;

/// The methods that have no comment are those of [`Link`](convoke_core::transport::Link).
pub(crate) struct TcpLink {
    poller: Arc<Poller>,
    listener: TcpListener,
    listener_is_ready: bool,
    accepted: Option<TcpStream>,
    sockets: Vec<Option<Socket>>,
    pub(crate) open: usize,
    news: Vec<ChannelId>,
    /// The channel that last carried bytes. While spinning, it is tried without asking.
    hot: Option<ChannelId>,
    /// How many transfers in a row that was.
    streak: u32,
    /// The hot socket is out of the poller, which spares each of its packets the poller's work.
    unwatched: bool,
}

impl TcpLink {
    pub(crate) fn new(listener: std::net::TcpListener, poller: Arc<Poller>) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        poller.registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Self {
            poller,
            listener,
            listener_is_ready: true,
            accepted: None,
            sockets: Vec::new(),
            open: 0,
            news: Vec::new(),
            hot: None,
            streak: 0,
            unwatched: false,
        })
    }

    /// The poller has reported `event`.
    pub(crate) fn absorb(&mut self, event: &Event) {
        self.listener_is_ready |= event.token() == LISTENER;
        if let Some(Some(socket)) = self.sockets.get_mut(event.token().0) {
            socket.closing |= event.is_read_closed() || event.is_error();
            self.news.push(socket.channel);
        }
    }

    /// Puts the hot socket back into the poller, which reports what it has missed.
    pub(crate) fn watch_all(&mut self) {
        self.streak = 0;
        if let Some(hot) = self.hot.filter(|_| self.unwatched)
            && let Some(socket) = &mut self.sockets[hot.index()]
        {
            self.unwatched = false;
            if self
                .poller
                .registry
                .register(&mut socket.stream, Token(hot.index()), BOTH_WAYS)
                .is_err()
            {
                socket.fail();
                self.news.push(hot);
            }
        }
    }

    /// Has the hot socket read without asking the poller, if that is `wanted` or must be. Returns whether so.
    #[inline]
    pub(crate) fn try_hot(&mut self, wanted: bool) -> bool {
        let hot = self.hot.filter(|_| wanted || self.unwatched);
        self.news.extend(hot);
        hot.is_some()
    }

    /// Only while no thread sleeps in the poller.
    pub(crate) fn unwatch_hot(&mut self) {
        if let Some(hot) = self.hot.filter(|_| !self.unwatched && self.streak >= LONG_STREAK)
            && let Some(socket) = &mut self.sockets[hot.index()]
        {
            self.unwatched = self.poller.registry.deregister(&mut socket.stream).is_ok();
        }
    }

    fn attach(&mut self, mut socket: Socket) -> io::Result<()> {
        let index = socket.channel.index();
        self.poller.registry.register(&mut socket.stream, Token(index), BOTH_WAYS)?;
        if self.sockets.len() <= index {
            self.sockets.resize_with(index + 1, || None);
        }
        self.sockets[index] = Some(socket);
        self.open += 1;
        Ok(())
    }

    fn socket(&mut self, channel: ChannelId) -> Result<&mut Socket, LinkError> {
        self.sockets.get_mut(channel.index()).and_then(Option::as_mut).ok_or(LinkError::Closed)
    }

    fn note_transfer(&mut self, channel: ChannelId, len: usize, try_again: bool) -> usize {
        if len > 0 {
            if self.hot != Some(channel) {
                self.watch_all();
                self.hot = Some(channel);
            }
            self.streak = self.streak.saturating_add(1);
            // On Unix a short transfer is as good as `WouldBlock`, which saves a system call.
            if try_again || !cfg!(unix) {
                self.news.push(channel);
            }
        }
        len
    }

    pub(crate) fn ready(&mut self) -> Option<ChannelId> {
        self.news.pop()
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub(crate) fn dial(&mut self, channel: ChannelId, peer: &Listener) -> Result<(), LinkError> {
        let Listener { address, backlog, .. } = *peer;
        let stream = crate::listening::stream_socket(address).map_err(|_| LinkError::NoSocket)?;
        stream.set_nonblocking(true).map_err(|_| LinkError::NoSocket)?;
        if let Err(error) = stream.connect(&address.into())
            && error.kind() == ErrorKind::ConnectionRefused
        {
            return Err(dial_error(&error, backlog));
        }
        let socket = Socket::new(TcpStream::from_std(stream.into()), channel, backlog);
        self.attach(socket).map_err(|_| LinkError::NoSocket)
    }

    pub(crate) fn has_incoming(&mut self) -> bool {
        if self.listener_is_ready && self.accepted.is_none() {
            match self.listener.accept() {
                Ok((stream, _)) => self.accepted = Some(stream),
                Err(error) => self.listener_is_ready = may_have_callers(error),
            }
        }
        self.accepted.is_some()
    }

    pub(crate) fn accept(&mut self, channel: ChannelId) {
        if let Some(stream) = self.accepted.take() {
            // The engine finds the channel closed, and the peer dials again.
            let _ = self.attach(Socket::new(stream, channel, false));
        }
    }

    pub(crate) fn read(
        &mut self,
        channel: ChannelId,
        buffers: [&mut [u8]; 2],
    ) -> Result<usize, LinkError> {
        let socket = self.socket(channel)?;
        let (len, closing) = (socket.read(buffers)?, socket.closing);
        Ok(self.note_transfer(channel, len, closing))
    }

    pub(crate) fn write(
        &mut self,
        channel: ChannelId,
        buffers: [&[u8]; 2],
    ) -> Result<usize, LinkError> {
        let len = self.socket(channel)?.write(buffers)?;
        Ok(self.note_transfer(channel, len, false))
    }

    pub(crate) fn close(&mut self, channel: ChannelId) {
        if let Some(mut socket) = self.sockets.get_mut(channel.index()).and_then(Option::take) {
            // Closing it takes it out of the queue anyway.
            let _ = self.poller.registry.deregister(&mut socket.stream);
            self.open -= 1;
            if self.hot.take_if(|hot| *hot == channel).is_some() {
                self.unwatched = false;
            }
        }
    }
}
