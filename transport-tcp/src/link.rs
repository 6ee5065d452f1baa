//! A rank's TCP sockets, as the engine sees them.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use convoke_core::transport::{ChannelId, Clock, Incoming, Link, LinkError, Listener};
use convoke_core::{Instant, Rank};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Token};

use crate::mixed::Epoch;
use crate::poller::{LISTENER, Poller};
use crate::socket::{Socket, dial_error};
use crate::spin::{Advice, Spin};

const BOTH_WAYS: Interest = Interest::READABLE.add(Interest::WRITABLE);
/// After this many transfers in a row, taking a socket out of the poller is worth two system calls.
const LONG_STREAK: u32 = 64;

pub(crate) struct TcpLink {
    poller: Arc<Poller>,
    peers: Arc<[Listener]>,
    listener: TcpListener,
    listener_is_ready: bool,
    accepted: Option<TcpStream>,
    sockets: Vec<Option<Socket>>,
    open: usize,
    news: Vec<ChannelId>,
    /// The news is fresh from a sleep, so the next refresh need not ask again.
    refreshed: bool,
    /// The channel that last carried bytes. While spinning, it is tried without asking.
    hot: Option<ChannelId>,
    /// How many transfers in a row that was.
    streak: u32,
    /// The hot socket is out of the poller, which spares each of its packets the poller's work.
    unwatched: bool,
    tries: u32,
    pub(crate) spin: Spin,
    pub(crate) epoch: Epoch,
}

impl TcpLink {
    pub(crate) fn new(
        listener: std::net::TcpListener,
        peers: Arc<[Listener]>,
        poller: Arc<Poller>,
        may_spin: bool,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        poller.registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(Self {
            poller,
            peers,
            listener,
            listener_is_ready: true,
            accepted: None,
            sockets: Vec::new(),
            open: 0,
            news: Vec::new(),
            refreshed: false,
            hot: None,
            streak: 0,
            unwatched: false,
            tries: 0,
            spin: Spin::new(may_spin),
            epoch: Epoch(std::time::Instant::now()),
        })
    }

    pub(crate) fn absorb(&mut self, events: &Events) {
        self.refreshed = true;
        for event in events {
            self.listener_is_ready |= event.token() == LISTENER;
            if let Some(Some(socket)) = self.sockets.get_mut(event.token().0) {
                socket.closing |= event.is_read_closed() || event.is_error();
                self.news.push(socket.channel);
            }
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

    #[inline(never)]
    fn ask_poller(&mut self, spinning: bool) {
        // If another thread is asleep in the queue, it will pass the events on.
        if let Ok(mut queue) = self.poller.clone().queue.try_lock() {
            self.absorb(queue.wait(Duration::ZERO));
            self.refreshed = false;
            if spinning {
                self.unwatch_hot();
            }
        }
    }

    /// Only while no thread sleeps in the poller.
    fn unwatch_hot(&mut self) {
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
            self.spin.note_activity();
            // On Unix a short transfer is as good as `WouldBlock`, which saves a system call.
            if try_again || !cfg!(unix) {
                self.news.push(channel);
            }
        }
        len
    }
}

impl Link for TcpLink {
    fn now(&mut self) -> Instant {
        let now = self.epoch.now();
        self.spin.note_time(now);
        now
    }

    fn refresh(&mut self) {
        self.poller.count_refresh();
        if std::mem::take(&mut self.refreshed) {
            return;
        }
        let spinning = self.spin.advice() != Advice::Sleep;
        if let Some(hot) = self.hot.filter(|_| spinning || self.unwatched) {
            self.news.push(hot);
            self.tries = self.tries.wrapping_add(1);
            if spinning && !self.tries.is_multiple_of(if self.open == 1 { 64 } else { 2 }) {
                return;
            }
        }
        self.ask_poller(spinning);
    }

    fn ready(&mut self) -> Option<ChannelId> {
        self.news.pop()
    }

    fn poll_at(&self) -> Instant {
        if self.news.is_empty() { Instant::NEVER } else { Instant::ZERO }
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let Listener { address, backlog, .. } = self.peers[peer.index()];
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

    fn incoming(&mut self) -> Option<Incoming> {
        if self.listener_is_ready && self.accepted.is_none() {
            match self.listener.accept() {
                Ok((stream, _)) => self.accepted = Some(stream),
                // After any other error there may be more, so the next round tries again.
                Err(error) => self.listener_is_ready = error.kind() != ErrorKind::WouldBlock,
            }
        }
        self.accepted.as_ref().map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(stream) = self.accepted.take() {
            // The engine finds the channel closed, and the peer dials again.
            let _ = self.attach(Socket::new(stream, channel, false));
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let socket = self.socket(channel)?;
        let (len, closing) = (socket.read(buffers)?, socket.closing);
        Ok(self.note_transfer(channel, len, closing))
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let len = self.socket(channel)?.write(buffers)?;
        Ok(self.note_transfer(channel, len, false))
    }

    /// Ranks that listen at one address are on one host.
    fn host(&self, rank: Rank) -> u32 {
        match self.peers[rank.index()].address.ip() {
            IpAddr::V4(address) => address.to_bits(),
            IpAddr::V6(address) => {
                (0..4).fold(0, |sum, word| sum ^ (address.to_bits() >> (32 * word)) as u32)
            }
        }
    }

    fn close(&mut self, channel: ChannelId) {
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
