//! The two adapters for embedded-io, over a cable between every two ranks, on a virtual clock.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use convoke_conformance::{Harness, Setup};
use convoke_core::Rank;
use convoke_core::transport::{Bridge, Polled, Stream, Streams};
use embedded_io::ErrorKind;
use futures_util::future::{join_all, select};

use crate::boards::{self, Board};

const CABLE_CAPACITY: usize = 3001;

#[derive(Default)]
struct Wire {
    bytes: VecDeque<u8>,
    cut: bool,
    /// Those of the async reader and writer.
    wakers: Vec<Waker>,
}

struct End {
    inbound: Rc<RefCell<Wire>>,
    outbound: Rc<RefCell<Wire>>,
    /// Whom to interrupt, if the other end is polled.
    other: Option<Board>,
}

impl End {
    fn signal(&self, wire: &mut Wire) {
        wire.wakers.drain(..).for_each(Waker::wake);
        self.other.iter().for_each(Board::interrupt);
    }

    fn can_read(&self) -> bool {
        self.inbound.borrow().cut || !self.inbound.borrow().bytes.is_empty()
    }

    fn can_write(&self) -> bool {
        self.outbound.borrow().cut || self.outbound.borrow().bytes.len() < CABLE_CAPACITY
    }

    fn take(&self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        assert!(self.can_read(), "this read would block");
        let wire = &mut *self.inbound.borrow_mut();
        self.signal(wire);
        Ok(std::io::Read::read(&mut wire.bytes, buffer).unwrap())
    }

    fn give(&self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        assert!(self.can_write(), "this write would block");
        let wire = &mut *self.outbound.borrow_mut();
        self.signal(wire);
        let len = bytes.len().min(CABLE_CAPACITY - wire.bytes.len());
        wire.bytes.extend(&bytes[..len]);
        if wire.cut { Err(ErrorKind::BrokenPipe) } else { Ok(len) }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        for wire in [&self.inbound, &self.outbound] {
            wire.borrow_mut().cut = true;
            self.signal(&mut wire.borrow_mut());
        }
    }
}

impl embedded_io::ErrorType for End {
    type Error = ErrorKind;
}

impl embedded_io::Read for End {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        self.take(buffer)
    }
}

impl embedded_io::Write for End {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.give(bytes)
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        panic!("a flush may block")
    }
}

impl embedded_io::ReadReady for End {
    fn read_ready(&mut self) -> Result<bool, ErrorKind> {
        Ok(self.can_read())
    }
}

impl embedded_io::WriteReady for End {
    fn write_ready(&mut self) -> Result<bool, ErrorKind> {
        Ok(self.can_write())
    }
}

struct AsyncHalf<'a>(&'a End);

async fn until(wire: &RefCell<Wire>, is_ready: impl Fn() -> bool) {
    poll_fn(|cx| {
        if is_ready() {
            return Poll::Ready(());
        }
        wire.borrow_mut().wakers.push(cx.waker().clone());
        Poll::Pending
    })
    .await;
}

impl embedded_io::ErrorType for AsyncHalf<'_> {
    type Error = ErrorKind;
}

impl embedded_io_async::Read for AsyncHalf<'_> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        until(&self.0.inbound, || self.0.can_read()).await;
        self.0.take(buffer)
    }
}

impl embedded_io_async::Write for AsyncHalf<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        until(&self.0.outbound, || self.0.can_write()).await;
        self.0.give(bytes)
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

type Node<S> = boards::Node<Streams<S, Board, 8>>;

fn node<S: Stream>(
    setup: Setup,
    rank: Rank,
    streams: impl IntoIterator<Item = (Rank, S)>,
    timer: Board,
) -> Node<S> {
    boards::node(setup, rank, Streams::at_most(streams, timer))
}

/// Lays a cable between every two boards, and runs a task on each.
fn run_boards<R>(
    ranks: u32,
    polled: bool,
    task: impl AsyncFn(Rank, Vec<(Rank, End)>, Board) -> R,
) -> Vec<R> {
    let boards = Board::several(ranks);
    let mut wires = BTreeMap::<_, Rc<RefCell<Wire>>>::new();
    let start = |me: u32| {
        let end = |peer: u32| End {
            inbound: wires.entry((peer, me)).or_default().clone(),
            outbound: wires.entry((me, peer)).or_default().clone(),
            other: polled.then(|| boards[peer as usize].clone()),
        };
        let peers = || (0..ranks).filter(|&peer| peer != me);
        task(
            Rank(me),
            peers().map(Rank).zip(peers().map(end)).collect(),
            boards[me as usize].clone(),
        )
    };
    boards::run(&boards, (0..ranks).map(start))
}

mod polled {
    use super::*;

    struct Cables;

    impl Harness for Cables {
        type Node = Node<Polled<End>>;
        const SEEDS: u64 = 1;

        fn launch<R>(setup: Setup, body: impl AsyncFn(&Self::Node) -> R) -> Vec<R> {
            run_boards(setup.ranks, true, async |rank, ends, timer| {
                body(&node(
                    setup,
                    rank,
                    ends.into_iter().map(|(peer, end)| (peer, Polled(end))),
                    timer,
                ))
                .await
            })
        }

        async fn freeze(node: &Self::Node, duration: Duration) {
            crate::freeze_local(node, duration).await;
        }
    }

    convoke_conformance::conformance!(Cables);
}

mod bridged {
    use super::*;

    struct Cables;

    impl Harness for Cables {
        type Node = Node<&'static Bridge<509>>;
        const SEEDS: u64 = 1;

        fn launch<R>(setup: Setup, body: impl AsyncFn(&Self::Node) -> R) -> Vec<R> {
            run_boards(setup.ranks, false, async |rank, ends, timer| {
                let bridges: Vec<_> =
                    ends.iter().map(|&(peer, _)| (peer, &*Box::leak(Box::default()))).collect();
                let node: Self::Node = node(setup, rank, bridges.clone(), timer);
                let job = async {
                    let result = body(&node).await;
                    join_all(bridges.iter().map(|(_, bridge)| bridge.flush())).await;
                    result
                };
                let carriers = async {
                    let pairs = bridges.iter().zip(&ends);
                    join_all(pairs.map(|((_, bridge), (_, end))| {
                        bridge.carry(AsyncHalf(end), AsyncHalf(end))
                    }))
                    .await;
                    std::future::pending().await
                };
                select(pin!(job), pin!(carriers)).await.factor_first().0
            })
        }

        async fn freeze(node: &Self::Node, duration: Duration) {
            crate::freeze_local(node, duration).await;
        }
    }

    convoke_conformance::conformance!(Cables);
}
