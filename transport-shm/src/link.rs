//! A rank's connections to the others on its host.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use convoke_core::internals::Lender;
use convoke_core::transport::{ChannelId, LinkError};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::connection::{Connection, LARGEST, OneCopy, SMALLEST, SPINS, spin_until};
use crate::door::Line;
use crate::ring::Extent;
use crate::{Door, Settings};

/// The bulk of all rings on a host, if every rank talks to every other. Each is mapped twice.
const ALL_RINGS: usize = 100 << 20;
/// On a crowded host, a rank that expects a message gives up its core so often before it looks at anything else.
const YIELDS: u32 = 6;

/// The part of a [`Link`](convoke_core::transport::Link) that leads to ranks on the same host. Its
/// methods are that trait's. Its owner waits in a poller, and passes on the events.
pub struct ShmLink {
    door: Door,
    door_is_ready: bool,
    caller: Option<Line>,
    bell: OwnedFd,
    registry: Registry,
    token: Token,
    /// `None` if `ulimit -f` allows no ring at all.
    scale: Option<u8>,
    one_copy: OneCopy,
    is_crowded: bool,
    connections: Vec<Option<Connection>>,
    open: Vec<ChannelId>,
    news: Vec<ChannelId>,
}

#[allow(missing_docs, reason = "see the trait")]
impl ShmLink {
    pub fn new(mut door: Door, registry: &Registry, settings: Settings) -> io::Result<Self> {
        let Settings { ranks, is_crowded, one_copy, token } = settings;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        registry.register(&mut SourceFd(&bell.as_raw_fd()), token, Interest::READABLE)?;
        registry.register(&mut door.0, token, Interest::READABLE)?;
        let share = ALL_RINGS / (ranks * ranks.saturating_sub(1)).max(1);
        let scale = (share.max(1).ilog2() as u8).clamp(SMALLEST, LARGEST);
        // To make a longer file would kill the process.
        let longest = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let fits = |scale: &u8| Extent::with_bulk(1 << scale).bytes() as u64 <= longest;
        Ok(Self {
            door,
            door_is_ready: true,
            caller: None,
            bell,
            registry: registry.try_clone()?,
            token,
            scale: (SMALLEST..=scale).rfind(fits),
            one_copy: match (one_copy, is_crowded) {
                (false, _) => OneCopy::Never,
                (true, false) => OneCopy::IfFaster,
                (true, true) => OneCopy::Always,
            },
            is_crowded,
            connections: Vec::new(),
            open: Vec::new(),
            news: Vec::new(),
        })
    }

    /// The poller has reported `token`.
    pub fn absorb(&mut self, token: Token) {
        self.door_is_ready |= token == self.token;
        if let Some(Some(connection)) = self.connections.get_mut(token.0) {
            connection.listen(self.bell.as_fd());
            self.news.push(ChannelId::new(token.0 as u32));
        }
    }

    /// Looks at every ring, and returns whether there is news.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        for &channel in &self.open {
            if self.connections[channel.index()].as_mut().is_some_and(Connection::take_news) {
                self.news.push(channel);
            }
        }
        self.has_news()
    }

    /// Spins for some microseconds at most, and returns whether there is news.
    #[inline]
    pub fn await_news(&mut self) -> bool {
        let rings = self.open.len().max(1);
        spin_until(SPINS.div_ceil(rings.div_ceil(8)), || self.refresh())
    }

    /// The same, but input on `channel` need not be told.
    #[inline]
    pub fn await_input(&mut self, channel: ChannelId) -> bool {
        if self.is_crowded {
            return (0..=YIELDS).any(|turn| {
                if turn > 0 {
                    std::thread::yield_now();
                }
                self.connection(channel).is_ok_and(|connection| connection.has_input())
            });
        }
        let mut turn = 0u32;
        spin_until(SPINS, || {
            turn += 1;
            self.connection(channel).is_ok_and(|connection| connection.has_input())
                || turn.is_multiple_of(16) && self.refresh()
        })
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    /// From now on, any news either is known or wakes the poller.
    pub fn prepare_to_sleep(&mut self) {
        self.connections.iter().flatten().for_each(Connection::ask_for_bell);
        self.refresh();
    }

    #[inline]
    pub fn ready(&mut self) -> Option<ChannelId> {
        self.news.pop()
    }

    /// `address` is the peer's TCP address, on this host. It is [`LinkError::Unreachable`] if no rank
    /// of this user has a door for that.
    pub fn dial(&mut self, channel: ChannelId, address: SocketAddr) -> Result<(), LinkError> {
        let trouble = |error: io::Error| match error.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::PermissionDenied => LinkError::Unreachable,
            ErrorKind::WouldBlock | ErrorKind::BrokenPipe => LinkError::Closed,
            // Linux limits the files that a user's processes are handing to each other. They will be taken soon.
            _ if Errno::from_io_error(&error) == Some(Errno::TOOMANYREFS) => LinkError::Closed,
            _ => LinkError::NoSocket,
        };
        let scale = self.scale.ok_or(LinkError::Unreachable)?;
        let line = Line::call(address).map_err(trouble)?;
        let connection = Connection::called(line, scale, self.bell.as_fd(), self.one_copy);
        self.attach(channel, connection.map_err(trouble)?).map_err(trouble)
    }

    fn attach(&mut self, channel: ChannelId, mut connection: Connection) -> io::Result<()> {
        let index = channel.index();
        self.registry.register(&mut connection.line.socket, Token(index), Interest::READABLE)?;
        if self.connections.len() <= index {
            self.connections.resize_with(index + 1, || None);
        }
        self.connections[index] = Some(connection);
        self.open.push(channel);
        self.absorb(Token(index));
        Ok(())
    }

    /// `goes_on` is shown why there was no caller, and says whether to try again without news.
    #[inline]
    pub fn has_incoming(&mut self, goes_on: fn(io::Error) -> bool) -> bool {
        if self.door_is_ready && self.caller.is_none() {
            match self.door.answer() {
                Ok(line) => self.caller = Some(line),
                Err(error) => self.door_is_ready = goes_on(error),
            }
        }
        self.caller.is_some()
    }

    pub fn accept(&mut self, channel: ChannelId) {
        if let Some(line) = self.caller.take() {
            // The engine finds the channel closed, and the peer dials again.
            let _ = self.attach(channel, Connection::answered(line, self.one_copy));
        }
    }

    #[inline]
    fn connection(&mut self, channel: ChannelId) -> Result<&mut Connection, LinkError> {
        self.connections.get_mut(channel.index()).and_then(Option::as_mut).ok_or(LinkError::Closed)
    }

    #[inline]
    pub fn read(&mut self, channel: ChannelId, into: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let spins = if self.is_crowded { 1 } else { SPINS };
        let (len, has_more) = self.connection(channel)?.read(into, spins)?;
        if has_more {
            self.news.push(channel);
        }
        Ok(len)
    }

    #[inline]
    pub fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        self.connection(channel)?.write(buffers)
    }

    pub fn room(&mut self, channel: ChannelId, wanted: usize) -> usize {
        self.connection(channel).map_or(wanted, |connection| connection.room(wanted))
    }

    pub fn lender(&mut self, channel: ChannelId) -> Option<Lender<'_>> {
        Some(Lender::new(self.connection(channel).ok()?))
    }

    pub fn close(&mut self, channel: ChannelId) {
        if let Some(mut connection) =
            self.connections.get_mut(channel.index()).and_then(Option::take)
        {
            // Closing it takes it out of the queue anyway.
            let _ = self.registry.deregister(&mut connection.line.socket);
            self.open.retain(|&open| open != channel);
        }
    }
}
