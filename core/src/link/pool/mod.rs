//! A link made of a few TCP sockets, each of which listens, dials and is used again.

mod apply;
mod line;
mod role;
mod sockets;

use core::net::SocketAddrV4;
use core::ops::Range;
use core::task::Waker;

pub use line::{AsyncSocket, Line};
pub use sockets::{SocketState, Sockets};

use self::role::{DIAL, Pooled, SocketRole};
use super::{Address, Caller, ChannelId, Clock, Idle, Incoming, Link, LinkError};
use crate::vocabulary::Listener;
use crate::vocabulary::linking::MEMBERSHIP;
use crate::{Instant, Rank, Result};

/// The ports that are set aside for the calling end of a connection.
const CALLING_PORTS: Range<u32> = 49_152..65_536;

/// A [`Link`] over `N` TCP [`Sockets`]: one for each peer that is connected at once, and at least
/// one more, to listen with.
///
/// A peer that finds no listening socket tries again. So a refused connection does not prove that a peer is gone, and
/// one that was never connected is declared lost only after the liveness time.
///
/// It serves one job. Dropping it closes the sockets; the stack must then be polled a little
/// longer, as the next pool does, so that peers get the last bytes.
pub struct Pool<'a, S: Sockets<N, A>, C, const N: usize, A = SocketAddrV4> {
    sockets: S,
    pooled: [Pooled; N],
    addresses: &'a mut [A],
    coordinator: A,
    port: u16,
    clock: C,
    now: Instant,
    random: fastrand::Rng,
}

fn draw(random: &mut fastrand::Rng, range: Range<u32>) -> u32 {
    range.start + random.u32(..) % (range.end - range.start)
}

impl<'a, S: Sockets<N, A>, C: Clock, const N: usize, A: Address> Pool<'a, S, C, N, A> {
    /// A link that listens at `port`, with the job's [`seed`](super::Config::seed).
    ///
    /// `addresses` says where each rank listens, or is room for [`apply`](Self::apply) to fill in.
    /// Peers may start in any order. `clock` must be the one that the stack is polled with.
    pub fn new(sockets: S, addresses: &'a mut [A], port: u16, seed: u64, mut clock: C) -> Self {
        let (now, random) = (clock.now(), fastrand::Rng::with_seed(seed));
        let pooled = [Pooled::closing(now); N];
        let mut pool =
            Self { sockets, pooled, addresses, coordinator: A::NOWHERE, port, clock, now, random };
        (0..N).for_each(|socket| pool.sync_socket(socket));
        pool
    }

    /// A refusal is never final: the peer may not be up yet, or have no socket to spare.
    fn connect(&mut self, channel: ChannelId, address: A) -> Result<(), LinkError> {
        if address.is_nowhere() {
            return Err(LinkError::Unreachable);
        }
        let socket =
            self.find(SocketRole::Listening, SocketState::Listening).ok_or(LinkError::Closed)?;
        // A new port each time, so that a peer takes no connection for one from before a reset.
        self.sockets.connect(socket, address, draw(&mut self.random, CALLING_PORTS) as u16);
        let until = self.now().plus_millis(draw(&mut self.random, DIAL));
        self.assign(socket, channel, SocketRole::Dialling, until);
        Ok(())
    }

    fn assign(&mut self, socket: usize, channel: ChannelId, role: SocketRole, until: Instant) {
        let pooled = &mut self.pooled[socket];
        (pooled.channel, pooled.role, pooled.until) = (Some(channel), role, until);
    }

    fn socket(&self, channel: ChannelId) -> Result<usize, LinkError> {
        let socket = self.pooled.iter().position(|pooled| pooled.channel == Some(channel));
        socket.ok_or(LinkError::Closed)
    }
}

impl<S: Sockets<N, A>, C: Clock, const N: usize, A: Address> Link for Pool<'_, S, C, N, A> {
    fn now(&mut self) -> Instant {
        self.now = self.clock.now();
        self.now
    }

    fn refresh(&mut self) {
        let now = self.now();
        self.sockets.poll(now);
        for socket in 0..N {
            self.sync_socket(socket);
        }
    }

    fn ready(&mut self) -> Option<ChannelId> {
        let socket = (0..N).find(|&socket| self.has_news(socket))?;
        let pooled = &mut self.pooled[socket];
        (pooled.wants_to_read, pooled.wants_to_write) = (false, false);
        pooled.channel
    }

    fn poll_at(&self) -> Instant {
        let due = |socket| match self.has_news(socket) {
            true => Instant::ZERO,
            false => self.pooled[socket].until,
        };
        (0..N).map(due).fold(self.sockets.poll_at(self.now), Instant::min)
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        self.connect(channel, *self.addresses.get(peer.index()).ok_or(LinkError::Unreachable)?)
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.find(SocketRole::Called, SocketState::Open).map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(socket) = self.find(SocketRole::Called, SocketState::Open) {
            self.assign(socket, channel, SocketRole::Open, Instant::NEVER);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let (socket, [first, second], mut total) = (self.socket(channel)?, buffers, 0);
        if self.pooled[socket].role == SocketRole::Open {
            total = self.sockets.read(socket, first)?;
            if total == first.len() {
                let more = self.sockets.read(socket, second);
                total += if total == 0 { more? } else { more.unwrap_or(0) };
            }
        }
        self.pooled[socket].wants_to_read = total < first.len() + second.len();
        Ok(total)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let (socket, [first, second], mut total) = (self.socket(channel)?, buffers, 0);
        if self.pooled[socket].role == SocketRole::Open {
            total = self.sockets.write(socket, first)?;
            if total == first.len() {
                total += self.sockets.write(socket, second)?;
            }
        }
        self.pooled[socket].wants_to_write = total < first.len() + second.len();
        Ok(total)
    }

    fn transmit(&mut self) {
        let now = self.now();
        self.sockets.transmit(now);
    }

    fn relocate(&mut self, rank: Rank, listener: &Listener) {
        if MEMBERSHIP.is_linked() {
            self.note(rank, listener);
        }
    }

    fn close(&mut self, channel: ChannelId) {
        if let Ok(socket) = self.socket(channel) {
            match self.pooled[socket].role {
                SocketRole::Open => self.sockets.close(socket),
                _ => self.sockets.abort(socket),
            }
            self.pooled[socket] = Pooled::closing(self.now());
            self.sync_socket(socket);
        }
    }
}

impl<S: Sockets<N, A>, C: Clock, const N: usize, A: Address> Idle for Pool<'_, S, C, N, A> {
    fn sleep(&mut self, until: Instant) -> Result<()> {
        if self.now() < until {
            self.clock.sleep(until);
        }
        Ok(())
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        self.sockets.watch(waker);
        self.clock.wake_at(until, waker);
    }
}

impl<S: Sockets<N, A>, C, const N: usize, A> Drop for Pool<'_, S, C, N, A> {
    fn drop(&mut self) {
        (0..N).for_each(|socket| self.sockets.close(socket));
    }
}
