//! Makes async TCP sockets into ones that a pool can poll.

use core::cell::Cell;
use core::future::{pending, poll_fn};
use core::net::SocketAddrV4;
use core::task::{Poll, Waker};

use embassy_futures::select::select;
use embedded_io_async::{Read, Write};

use super::{SocketState, Sockets};
use crate::Instant;
use crate::link::{Bridge, LinkError, Stream};

/// A TCP socket of an async stack, such as embassy-net, that can be used again and again.
///
/// Any of its futures may be dropped, and [`abort`](Self::abort) is then called.
#[allow(async_fn_in_trait, reason = "a rank never moves between threads")]
pub trait AsyncSocket {
    /// Waits for a caller at `port`, and returns whether there is a connection.
    async fn accept(&mut self, port: u16) -> bool;

    /// Calls `address`, and returns whether there is a connection.
    async fn connect(&mut self, address: SocketAddrV4) -> bool;

    /// The connection's two directions. What is written must leave without a flush.
    fn split(&mut self) -> (impl Read, impl Write);

    /// Waits until the peer has all that was written, and closes the connection.
    async fn close(&mut self);

    /// Forgets any connection.
    fn abort(&mut self);
}

#[derive(Clone, Copy)]
enum Order {
    Listen(u16),
    Connect(SocketAddrV4),
    Abort,
}

/// Joins an [`AsyncSocket`] to a [`Pool`](super::Pool), through `B` bytes of buffer each way.
///
/// A reference to an array of them is the pool's [`Sockets`]. Run each one's
/// [`serve`](Self::serve) on the job's executor; they outlast the job, and serve the next.
pub struct Line<const B: usize> {
    bridge: Bridge<B>,
    state: Cell<SocketState>,
    order: Cell<Option<Order>>,
    closing: Cell<bool>,
    server: Cell<Option<Waker>>,
    pool: Cell<Option<Waker>>,
}

impl<const B: usize> Default for Line<B> {
    fn default() -> Self {
        Self {
            bridge: Bridge::default(),
            state: Cell::new(SocketState::Closed),
            order: Cell::new(None),
            closing: Cell::new(false),
            server: Cell::new(None),
            pool: Cell::new(None),
        }
    }
}

impl<const B: usize> Line<B> {
    /// Does with `socket` what the pool asks, for ever.
    pub async fn serve(&self, mut socket: impl AsyncSocket) -> ! {
        loop {
            socket.abort();
            let order = self.order.take();
            // The next order comes first, so that an old connection never touches the bridge again.
            select(self.until(|| self.order.get().is_some()), async {
                let connected = match order {
                    Some(Order::Listen(port)) => socket.accept(port).await,
                    Some(Order::Connect(address)) => socket.connect(address).await,
                    Some(Order::Abort) | None => false,
                };
                if connected {
                    self.enter(SocketState::Open);
                    self.carry(&mut socket).await;
                }
                self.enter(SocketState::Closed);
                pending::<()>().await;
            })
            .await;
        }
    }

    async fn carry(&self, socket: &mut impl AsyncSocket) {
        {
            let (reader, writer) = socket.split();
            let finished = async {
                self.until(|| self.closing.get()).await;
                self.bridge.flush().await;
            };
            // A flush would wait for the peer's acknowledgement, which a PC delays by 40 ms.
            select(self.bridge.carry_with(reader, writer, false), finished).await;
        }
        socket.close().await;
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        poll_fn(|cx| {
            self.server.set(Some(cx.waker().clone()));
            if holds() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn enter(&self, state: SocketState) {
        self.state.set(state);
        self.pool.take().into_iter().for_each(Waker::wake);
    }

    fn give(&self, order: Order, state: SocketState) {
        self.bridge.reset();
        self.closing.set(false);
        self.order.set(Some(order));
        self.state.set(state);
        self.server.take().into_iter().for_each(Waker::wake);
    }

    fn is_closed(&self) -> bool {
        self.state.get() == SocketState::Closed
    }
}

/// The stack runs in a task of its own, and needs no polling from here.
impl<const B: usize, const N: usize> Sockets<N> for &[Line<B>; N] {
    fn poll(&mut self, _: Instant) {}

    fn transmit(&mut self, _: Instant) {}

    fn poll_at(&self, _: Instant) -> Instant {
        Instant::NEVER
    }

    fn watch(&mut self, waker: &Waker) {
        for line in *self {
            line.pool.set(Some(waker.clone()));
            // While it closes, the bridge's wakers are the server's.
            if !line.closing.get() {
                (&line.bridge).watch(waker);
            }
        }
    }

    fn state(&self, socket: usize) -> SocketState {
        self[socket].state.get()
    }

    fn listen(&mut self, socket: usize, port: u16) {
        self[socket].give(Order::Listen(port), SocketState::Listening);
    }

    fn connect(&mut self, socket: usize, address: SocketAddrV4, _: u16) {
        self[socket].give(Order::Connect(address), SocketState::Opening);
    }

    fn close(&mut self, socket: usize) {
        if self.state(socket) != SocketState::Open {
            return self.abort(socket);
        }
        self[socket].closing.set(true);
        self[socket].server.take().into_iter().for_each(Waker::wake);
    }

    fn abort(&mut self, socket: usize) {
        self[socket].give(Order::Abort, SocketState::Closed);
    }

    fn can_read(&self, socket: usize) -> bool {
        self[socket].is_closed() || (&self[socket].bridge).can_read()
    }

    fn can_write(&self, socket: usize) -> bool {
        self[socket].is_closed() || (&self[socket].bridge).can_write()
    }

    fn read(&mut self, socket: usize, buffer: &mut [u8]) -> Result<usize, LinkError> {
        match !buffer.is_empty() && self.can_read(socket) {
            true => (&self[socket].bridge).read(buffer),
            false => Ok(0),
        }
    }

    fn write(&mut self, socket: usize, bytes: &[u8]) -> Result<usize, LinkError> {
        match self[socket].is_closed() {
            true => Err(LinkError::Closed),
            false => (&self[socket].bridge).write(bytes),
        }
    }
}
