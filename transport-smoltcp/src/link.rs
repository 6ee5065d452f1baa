//! A pool of smoltcp sockets, as the engine sees it.

use core::cell::RefCell;
use core::net::SocketAddrV4;
use core::task::Waker;
use core::time::Duration;

use convoke_core::transport::{ChannelId, Clock, Config, Idle, Incoming, Link, LinkError};
use convoke_core::{Error, Instant, Rank, Result};
use smoltcp::iface::{Interface, SocketHandle, SocketSet};
use smoltcp::phy::Device;
use smoltcp::socket::tcp::Socket;

use crate::pooled::{Duty, Pooled, listen};

/// How long a dial may go unanswered, in milliseconds, and how long it then rests. The first is
/// time for an ARP request and for a SYN to be sent again. Both are random, so that no absent peer
/// can keep in step with the stack's one ARP request a second.
const DIAL: core::ops::Range<u32> = 1200..2400;
const REST: core::ops::Range<u32> = 0..2400;

/// A smoltcp interface, with its device and its sockets.
pub struct Stack<'a, D> {
    /// It must have this rank's address.
    pub interface: Interface,
    /// The network device.
    pub device: D,
    /// The link's sockets, and any of your own.
    pub sockets: SocketSet<'a>,
}

/// A [`Link`] over `N` TCP sockets of a [`Stack`]: one for each peer that is connected at once,
/// and at least one more, to listen with.
///
/// The link polls the stack, and tells its [`Clock`] to sleep until the stack or the engine next
/// needs that. A frame's arrival must end the sleep. Dropping the link closes its sockets; go on
/// polling the stack for a moment, so that peers get the last bytes.
pub struct SmoltcpLink<'s, 'a, D, C, const N: usize> {
    stack: &'s RefCell<Stack<'a, D>>,
    pool: [Pooled; N],
    addresses: &'s [SocketAddrV4],
    port: u16,
    clock: C,
    now: Instant,
    random: fastrand::Rng,
}

fn stack_time(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros((now.as_nanos() / 1000) as i64)
}

impl<'s, 'a, D: Device, C: Clock, const N: usize> SmoltcpLink<'s, 'a, D, C, N> {
    /// A link for the rank in `config`. `addresses` says where each rank listens, this one too.
    /// Peers may start in any order. `clock` must be the one that the stack is polled with.
    ///
    /// # Panics
    /// If one of `sockets` is not a TCP socket of the stack.
    pub fn new(
        stack: &'s RefCell<Stack<'a, D>>,
        sockets: [SocketHandle; N],
        addresses: &'s [SocketAddrV4],
        config: &Config,
        mut clock: C,
    ) -> Result<Self> {
        let (found, expected) = (addresses.len(), config.size as usize);
        if found != expected {
            return Err(Error::Length { argument: "`addresses`", found, expected });
        }
        let own = addresses.get(config.rank.index());
        let port = own.ok_or(Error::NoSuchRank { rank: config.rank, size: config.size })?.port();
        if addresses.iter().any(|address| address.port() == 0 || address.ip().is_unspecified()) {
            return Err(Error::Usage("every rank needs an address and a port other than 0"));
        }
        for handle in sockets {
            let stack = &mut *stack.borrow_mut();
            let socket = stack.sockets.get_mut::<Socket<'_>>(handle);
            listen(socket, port);
            // Either would stall a rank that sends twice and then receives.
            socket.set_nagle_enabled(false);
            socket.set_ack_delay(None);
        }
        let (pool, random) = (sockets.map(Pooled::new), fastrand::Rng::with_seed(config.seed));
        Ok(Self { stack, pool, addresses, port, now: clock.now(), clock, random })
    }

    fn millis(&mut self, range: core::ops::Range<u32>) -> Duration {
        Duration::from_millis(self.random.u32(range).into())
    }

    fn first(&self, test: impl Fn(&Pooled, &Socket<'_>) -> bool) -> Option<usize> {
        let stack = self.stack.borrow();
        self.pool.iter().position(|pooled| test(pooled, stack.sockets.get(pooled.handle)))
    }

    fn caller(&self) -> Option<usize> {
        self.first(|pooled, socket| pooled.duty == Duty::Called && socket.may_send())
    }

    fn pooled(&mut self, channel: ChannelId) -> Result<&mut Pooled, LinkError> {
        self.pool
            .iter_mut()
            .find(|pooled| pooled.channel() == Some(channel))
            .ok_or(LinkError::Closed)
    }
}

impl<D: Device, C: Clock, const N: usize> Link for SmoltcpLink<'_, '_, D, C, N> {
    fn now(&mut self) -> Instant {
        self.now = self.clock.now();
        self.now
    }

    fn refresh(&mut self) {
        let (now, rest) = (self.now(), self.millis(REST));
        let Stack { interface, device, sockets } = &mut *self.stack.borrow_mut();
        interface.poll(stack_time(now), device, sockets);
        for pooled in &mut self.pool {
            pooled.tend(sockets.get_mut(pooled.handle), self.port, now, rest);
        }
    }

    fn ready(&mut self) -> Option<ChannelId> {
        let index = self.first(Pooled::has_news)?;
        let pooled = &mut self.pool[index];
        (pooled.wants_to_read, pooled.wants_to_write) = (false, false);
        pooled.channel()
    }

    fn poll_at(&self) -> Instant {
        if self.first(Pooled::has_news).is_some() {
            return Instant::ZERO;
        }
        let Stack { interface, sockets, .. } = &mut *self.stack.borrow_mut();
        let due = interface.poll_at(stack_time(self.now), sockets);
        let due =
            due.map_or(Instant::NEVER, |due| Instant::from_nanos(due.total_micros() as u64 * 1000));
        self.pool.iter().map(|pooled| pooled.until).fold(due, Instant::min)
    }

    /// A refusal is never final: the peer may not be up yet, or have no socket to spare.
    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let index =
            self.first(|pooled, socket| pooled.duty == Duty::Listening && socket.is_listening());
        // A new port each time, so that a peer takes no connection for one from before a reset.
        let (local_port, until) = (self.random.u16(49152..), self.now() + self.millis(DIAL));
        let pooled = &mut self.pool[index.ok_or(LinkError::Closed)?];
        let Stack { interface, sockets, .. } = &mut *self.stack.borrow_mut();
        let socket = sockets.get_mut::<Socket<'_>>(pooled.handle);
        socket.abort();
        if socket.connect(interface.context(), self.addresses[peer.index()], local_port).is_err() {
            // The interface has no address yet.
            listen(socket, self.port);
            return Err(LinkError::Closed);
        }
        (pooled.duty, pooled.until) = (Duty::Dialling(channel), until);
        Ok(())
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.caller().map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(index) = self.caller() {
            (self.pool[index].duty, self.pool[index].until) = (Duty::Open(channel), Instant::NEVER);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let (stack, pooled) = (self.stack, self.pooled(channel)?);
        let (offered, mut total) = (buffers[0].len() + buffers[1].len(), 0);
        if matches!(pooled.duty, Duty::Open(_)) {
            let stack = &mut *stack.borrow_mut();
            let socket = stack.sockets.get_mut::<Socket<'_>>(pooled.handle);
            if !socket.may_recv() {
                return Err(LinkError::Closed);
            }
            total = buffers.into_iter().map(|buffer| socket.recv_slice(buffer).unwrap_or(0)).sum();
        }
        pooled.wants_to_read = total < offered;
        Ok(total)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let (stack, now, pooled) = (self.stack, self.now(), self.pooled(channel)?);
        let mut total = 0;
        if matches!(pooled.duty, Duty::Open(_)) {
            let Stack { interface, device, sockets } = &mut *stack.borrow_mut();
            for bytes in buffers {
                let socket = sockets.get_mut::<Socket<'_>>(pooled.handle);
                total += socket.send_slice(bytes).map_err(|_| LinkError::Closed)?;
            }
            interface.poll_egress(stack_time(now), device, sockets);
        }
        pooled.wants_to_write = total < buffers[0].len() + buffers[1].len();
        Ok(total)
    }

    fn close(&mut self, channel: ChannelId) {
        let (stack, now) = (self.stack, self.now());
        if let Ok(pooled) = self.pooled(channel) {
            pooled.close(stack.borrow_mut().sockets.get_mut(pooled.handle), now);
        }
    }
}

impl<D: Device, C: Clock, const N: usize> Idle for SmoltcpLink<'_, '_, D, C, N> {
    fn sleep(&mut self, until: Instant) -> Result<()> {
        if self.now() < until {
            self.clock.sleep(until);
        }
        Ok(())
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        self.clock.wake_at(until, waker);
    }
}

impl<D, C, const N: usize> Drop for SmoltcpLink<'_, '_, D, C, N> {
    fn drop(&mut self) {
        if let Ok(mut stack) = self.stack.try_borrow_mut() {
            self.pool
                .iter()
                .for_each(|pooled| stack.sockets.get_mut::<Socket<'_>>(pooled.handle).close());
        }
    }
}
