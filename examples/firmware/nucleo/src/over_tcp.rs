//! A rank on a few TCP sockets of embassy-net, which knows the coordinator's address.

use core::net::SocketAddrV4;

use convoke_core::Result;
use convoke_core::transport::{Application, AsyncSocket, Line, Pool};
use embassy_executor::Spawner;
use embassy_futures::poll_once;
use embassy_net::Stack;
use embassy_net::tcp::TcpSocket;
use embedded_io_async::{Read, Write};
use static_cell::StaticCell;

use crate::constants::{COORDINATOR, KEY, PORT, RANKS};
use crate::node::{self, CONNECTIONS, Round};
use crate::timer::Timer;

/// One more than the connections, to listen with.
pub const SOCKETS: usize = CONNECTIONS + 1;

pub struct Sockets(&'static [Line<256>; SOCKETS]);

impl Sockets {
    /// Starts a task for each socket. Call it once.
    pub fn new(spawner: Spawner, stack: Stack<'static>) -> Self {
        static LINES: StaticCell<[Line<256>; SOCKETS]> = StaticCell::new();
        let lines = &*LINES.init_with(Default::default);
        for line in lines {
            spawner.spawn(serve(line, stack).expect("the pool has a task for each line"));
        }
        Self(lines)
    }

    /// Waits for a job, takes any rank in it, and returns the survey's checksum.
    pub async fn take_part(&mut self, seed: u64, report: impl FnMut(Round)) -> Result<u32> {
        let mut addresses = [COORDINATOR; RANKS];
        let mut link = Pool::new(self.0, &mut addresses, PORT, seed, Timer);
        let config = link.apply(COORDINATOR, &Application::new(None, KEY, seed)).await?;
        let board = node::board(config, link)?;
        node::run(&board, report).await
    }
}

#[embassy_executor::task(pool_size = SOCKETS)]
async fn serve(line: &'static Line<256>, stack: Stack<'static>) -> ! {
    let (mut received, mut unsent) = ([0; 1024], [0; 1024]);
    let mut socket = TcpSocket::new(stack, &mut received, &mut unsent);
    socket.set_nagle_enabled(false);
    line.serve(Socket(socket)).await
}

struct Socket<'a>(TcpSocket<'a>);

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
