//! embassy's sockets and timer, as Convoke needs them. Copy this file to use any embassy board.

use core::net::SocketAddrV4;
use core::pin::pin;
use core::task::{Context, Waker};

use convoke_core::Instant;
use convoke_core::transport::{AsyncSocket, Clock};
use embassy_futures::poll_once;
use embassy_net::tcp::TcpSocket;
use embedded_io_async::{Read, Write};

pub struct Socket<'a>(TcpSocket<'a>);

impl<'a> Socket<'a> {
    pub fn new(mut socket: TcpSocket<'a>) -> Self {
        socket.set_nagle_enabled(false);
        Self(socket)
    }
}

impl AsyncSocket for Socket<'_> {
    async fn accept(&mut self, port: u16) -> bool {
        self.0.accept(port).await.is_ok()
    }

    async fn connect(&mut self, address: SocketAddrV4) -> bool {
        self.0.connect(address).await.is_ok()
    }

    fn split(&mut self) -> (impl Read, impl Write) {
        self.0.split()
    }

    async fn close(&mut self) {
        self.0.close();
        // It fails only if the peer has gone.
        let _ = self.0.flush().await;
    }

    /// Only listening makes a socket forget its peer, for whom even a reset would need ARP.
    fn abort(&mut self) {
        self.0.abort();
        let _ = poll_once(self.0.accept(1));
        self.0.abort();
    }
}

pub struct Timer;

impl Clock for Timer {
    fn now(&mut self) -> Instant {
        Instant::from_nanos(embassy_time::Instant::now().as_micros() * 1000)
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        let at = embassy_time::Instant::from_micros(until.as_nanos().div_ceil(1000));
        // A timer's first poll always sets the alarm, which outlives it.
        let _ = pin!(embassy_time::Timer::at(at)).poll(&mut Context::from_waker(waker));
    }
}
