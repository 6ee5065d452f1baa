//! A pool of async sockets, as embassy-net's are. Here they are tokio's, on loopback.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use convoke_conformance::{Harness, Setup};
use convoke_core::Instant;
use convoke_core::transport::{AsyncSocket, Clock, Line, Pool};
use embedded_io_adapters::tokio_1::FromTokio;
use embedded_io_async::{Read, Write};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Sleep, sleep};

use crate::boards;

struct Socket {
    listener: Rc<TcpListener>,
    stream: Option<TcpStream>,
}

impl Socket {
    fn take(&mut self, stream: std::io::Result<TcpStream>) -> bool {
        self.stream = stream.ok().filter(|stream| stream.set_nodelay(true).is_ok());
        self.stream.is_some()
    }
}

impl AsyncSocket for Socket {
    async fn accept(&mut self, _: u16) -> bool {
        let stream = self.listener.accept().await;
        self.take(stream.map(|(stream, _)| stream))
    }

    async fn connect(&mut self, address: SocketAddrV4) -> bool {
        let stream = TcpStream::connect(address).await;
        self.take(stream)
    }

    fn split(&mut self) -> (impl Read, impl Write) {
        let (reader, writer) = self.stream.as_mut().unwrap().split();
        (FromTokio::new(reader), FromTokio::new(writer))
    }

    async fn close(&mut self) {
        let stream = self.stream.as_mut().unwrap();
        if stream.shutdown().await.is_ok() {
            let _ = copy(stream, &mut sink()).await;
        }
    }

    fn abort(&mut self) {
        self.stream = None;
    }
}

pub(crate) struct Timer(tokio::time::Instant, Pin<Box<Sleep>>);

impl Timer {
    pub(crate) fn new() -> Self {
        Self(tokio::time::Instant::now(), Box::pin(sleep(Duration::ZERO)))
    }
}

impl Clock for Timer {
    fn now(&mut self) -> Instant {
        Instant::ZERO + self.0.elapsed()
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        let is_due = until <= self.now();
        self.1.as_mut().reset(self.0 + (until - Instant::ZERO));
        if is_due || self.1.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
            waker.wake_by_ref();
        }
    }
}

type Lines = [Line<1024>; 8];
pub(crate) type Link = Pool<'static, &'static Lines, Timer, 8>;

/// A board's sockets, each served by a task.
pub(crate) struct Sockets {
    lines: &'static Lines,
    pub(crate) address: SocketAddrV4,
}

impl Sockets {
    pub(crate) async fn new() -> Self {
        Self::at(Ipv4Addr::LOCALHOST).await
    }

    pub(crate) async fn at(host: Ipv4Addr) -> Self {
        let listener = Rc::new(TcpListener::bind((host, 0)).await.unwrap());
        let SocketAddr::V4(address) = listener.local_addr().unwrap() else { unreachable!() };
        let lines: &Lines = Box::leak(Box::default());
        for line in lines {
            spawn_local(line.serve(Socket { listener: listener.clone(), stream: None }));
        }
        Self { lines, address }
    }

    pub(crate) fn link(&self, addresses: Vec<SocketAddrV4>, seed: u64) -> Link {
        Pool::new(self.lines, addresses.leak(), self.address.port(), seed, Timer::new())
    }
}

pub(crate) fn block_on<R>(future: impl Future<Output = R>) -> R {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, future)
}

struct AsyncSockets;

impl Harness for AsyncSockets {
    type Node = boards::Node<Link>;
    const SEEDS: u64 = 1;

    fn launch<R>(setup: Setup, body: impl AsyncFn(&Self::Node) -> R) -> Vec<R> {
        use futures_util::future::join_all;
        block_on(async {
            let all = join_all((0..setup.ranks).map(|_| Sockets::new())).await;
            let addresses: Vec<_> = all.iter().map(|sockets| sockets.address).collect();
            let rank = async |(sockets, rank): (&Sockets, u32)| {
                let link = sockets.link(addresses.clone(), rank.into());
                let mut config = boards::config(setup, convoke_core::Rank(rank));
                // A pool takes all that time to give up on a peer that it never reached.
                config.liveness = config.liveness.map(|time| time.min(2 * Self::LIVENESS));
                body(&boards::node_with(config, &setup.limits, link)).await
            };
            join_all(all.iter().zip(0..).map(&rank)).await
        })
    }

    async fn freeze(_: &Self::Node, duration: Duration) {
        sleep(duration).await;
    }
}

convoke_conformance::conformance!(AsyncSockets);
