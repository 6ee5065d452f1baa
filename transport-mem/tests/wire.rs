//! The wire protocol between two engines with the smallest buffers, byte by byte.
//!
//! A move lets one rank read one byte, or all that is there, and go on until it waits. Every
//! sequence of moves is tried, from the handshake to the goodbye, up to the states already seen.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use convoke_core::internals::Layout;
use convoke_core::transport::{
    Clock, Config, Engine, FixedScratch, FixedStorage, Guard, LinkError, Local, Profile, Stream,
    Streams,
};
use convoke_core::{Any, Comm, Error, Instant, Key, Operation, Rank, Result, Sum, Tag, job, join};

/// One direction.
#[derive(Default)]
struct Wire {
    written: RefCell<Vec<u8>>,
    read: Cell<usize>,
    /// How far it may be read in this move.
    allowed: Cell<usize>,
}

impl Wire {
    fn in_flight(&self) -> usize {
        self.written.borrow().len() - self.read.get()
    }
}

/// A planted fault of the link, given the bytes in flight each way.
type Bug = fn(inbound: usize, outbound: usize) -> bool;

#[derive(Clone, Copy)]
struct Setup {
    capacity: usize,
    sealing: bool,
    /// When this holds, a byte is lost.
    bug: Bug,
}

struct End<'a> {
    inbound: &'a Wire,
    outbound: &'a Wire,
    setup: Setup,
}

impl Stream for End<'_> {
    fn can_read(&mut self) -> bool {
        self.inbound.read.get() < self.inbound.allowed.get()
    }

    fn can_write(&mut self) -> bool {
        self.outbound.in_flight() < self.setup.capacity
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        let Wire { written, read, allowed } = self.inbound;
        if (self.setup.bug)(self.inbound.in_flight(), self.outbound.in_flight()) {
            written.borrow_mut().pop();
        }
        let len = (&written.borrow()[read.get()..])
            .take((allowed.get() - read.get()) as u64)
            .read(buffer)
            .unwrap();
        read.update(|read| read + len);
        allowed.update(|allowed| allowed.min(written.borrow().len()));
        Ok(len)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        let len = bytes.len().min(self.setup.capacity - self.outbound.in_flight());
        self.outbound.written.borrow_mut().extend(&bytes[..len]);
        Ok(len)
    }

    fn watch(&mut self, _: &Waker) {}
}

/// No timer ever comes to the protocol's help.
struct Stopped;

impl Clock for Stopped {
    fn now(&mut self) -> Instant {
        Instant::from_nanos(1)
    }
}

type Node<'a, const CREDIT: usize> = Local<
    Streams<End<'a>, Stopped, 1>,
    FixedStorage<2, 3, 4, { Layout::MIN_BUFFER }, CREDIT>,
    FixedScratch<16>,
>;

fn node<const CREDIT: usize>(rank: usize, wires: &[Wire; 2], setup: Setup) -> Node<'_, CREDIT> {
    let mut config = Config::new(Rank(rank as u32), 2, Key::new([0; 32]), 0);
    (config.profile, config.sealing) = (Some(Profile::new(16, 1)), setup.sealing);
    let end = End { inbound: &wires[rank], outbound: &wires[1 - rank], setup };
    let link = Streams::new([(Rank(1 - rank as u32), end)], Stopped);
    Local::new(Engine::new(config, link, FixedStorage::new()).unwrap(), FixedScratch::default())
}

/// The rank, and the most bytes that it may read.
type Move = (usize, usize);

/// Returns the number of states, or what has gone wrong in one.
fn explore<const CREDIT: usize>(
    setup: Setup,
    program: impl AsyncFn(&Comm<'_>) -> Result<()>,
) -> Result<usize, String> {
    let (mut seen, mut paths, mut endings) = (HashSet::new(), vec![Vec::<Move>::new()], 0);
    while let Some(mut path) = paths.pop() {
        let wires = <[Wire; 2]>::default();
        let nodes = [0, 1].map(|rank| node::<CREDIT>(rank, &wires, setup));
        let mut tasks = nodes.each_ref().map(|node| Box::pin(job::run(node, &program)));
        let mut results = [Poll::Pending; 2];
        let mut take = |(rank, most): Move| {
            let (inbound, outbound) = (&wires[rank], &wires[1 - rank]);
            inbound.allowed.set(inbound.read.get() + most.min(inbound.in_flight()));
            // One more poll than it takes for the last byte to move, for what that wakes.
            let mut calm = 0;
            while calm < 2 && results[rank].is_pending() {
                let before = (inbound.in_flight(), outbound.in_flight());
                results[rank] =
                    Pin::new(&mut tasks[rank]).poll(&mut Context::from_waker(Waker::noop()));
                calm = if before == (inbound.in_flight(), outbound.in_flight()) {
                    calm + 1
                } else {
                    0
                };
            }
            results
        };
        let mut results = path.iter().fold([Poll::Pending; 2], |_, &next| take(next));
        let state = |results: [Poll<Result<()>>; 2]| {
            let engines = nodes
                .each_ref()
                .map(|node| node.with_engine(|engine| format!("{:?}", engine.machine())));
            let bytes =
                wires.each_ref().map(|wire| (wire.written.borrow().clone(), wire.read.get()));
            BuildHasherDefault::<DefaultHasher>::new().hash_one((
                engines,
                bytes,
                results.map(|r| r.is_ready()),
            ))
        };
        let mut now = state(results);
        while seen.insert(now) {
            if let Some(Poll::Ready(Err(error))) =
                results.iter().find(|result| matches!(result, Poll::Ready(Err(_))))
            {
                return Err(error.to_string());
            } else if results.iter().all(Poll::is_ready) {
                endings += 1;
                break;
            }
            let ranks = (0..2).filter(|&rank| results[rank].is_pending());
            let sizes =
                |rank: usize| [1, usize::MAX].into_iter().take(wires[rank].in_flight().clamp(1, 2));
            let mut moves: Vec<Move> =
                ranks.flat_map(|rank| sizes(rank).map(move |most| (rank, most))).collect();
            // This run goes on with the first move that changes anything.
            let before = now;
            while now == before {
                let next = moves
                    .pop()
                    .ok_or(format!("both ranks are stuck after {} moves", path.len()))?;
                results = take(next);
                now = state(results);
                if now != before {
                    paths.extend(moves.iter().map(|&other| [&path[..], &[other]].concat()));
                    path.push(next);
                }
            }
        }
    }
    assert!(endings > 0);
    Ok(seen.len())
}

/// A short and a long message each way, received in the other order.
async fn crossing(world: &Comm<'_>) -> Result<()> {
    let (peer, mut short, mut long) = (world.neighbour(1), [0u8; 2], [0u8; 70]);
    let data =
        |rank: Rank| -> [u8; 70] { std::array::from_fn(|at| (at as u32 * 2 + rank.0) as u8) };
    let mine = data(world.rank());
    // `wait_all` would put an address into the engine's state, and no two runs would look alike.
    join(
        join(world.send(peer, Tag(0), &mine[..2]), world.send(peer, Tag(1), &mine)),
        join(world.recv(Any, Tag(1), &mut long), world.recv(peer, Any, &mut short)),
    )
    .await?;
    (long == data(peer) && short == long[..2])
        .then_some(())
        .ok_or(Error::Usage("the payload is wrong"))
}

/// Rank 1 has to ask for what it has declined, and rank 0 aborts a request to send.
async fn holding(world: &Comm<'_>) -> Result<()> {
    let (peer, mut got) = (world.neighbour(1), [[0u8]; 2]);
    if world.rank() == Rank(0) {
        assert_eq!(world.ssend(peer, Tag(9), &[9u8]).test()?, None);
        join(world.send(peer, Tag(0), &[1u8]), world.send(peer, Tag(1), &[2u8])).await?;
    } else {
        world.recv(peer, Tag(1), &mut got[1]).await?;
        let status = world.probe(Any, Any).await?;
        world.recv(peer, status.tag, &mut got[0]).await?;
    }
    world.allreduce(&mut got, |left: [u8; 1], right: [u8; 1]| [left[0] + right[0]]).await?;
    let mut sum = [got[0][0] + got[1][0]];
    world.allreduce(&mut sum, Sum).await?;
    (got == [[1], [2]] && sum == [6]).then_some(()).ok_or(Error::Usage("the payload is wrong"))
}

const NARROW: Setup = Setup { capacity: 1, sealing: false, bug: |_, _| false };
const WIDE: Setup = Setup { capacity: 2, ..NARROW };

/// Both programs, with no credit and with credit for one message.
fn explore_all(setup: Setup) -> [Result<usize, String>; 4] {
    [
        explore::<0>(setup, crossing),
        explore::<0>(setup, holding),
        explore::<56>(setup, crossing),
        explore::<56>(setup, holding),
    ]
}

#[test]
fn with_one_byte_in_flight_each_way() {
    assert_eq!(explore_all(NARROW), [1559, 2193, 1023, 1163].map(Ok));
}

#[test]
fn sealed() {
    assert_eq!(explore::<56>(Setup { sealing: true, ..NARROW }, crossing), Ok(1447));
}

#[test]
#[ignore = "it takes minutes; `.ci/run slow` runs it"]
fn with_two_bytes_in_flight_each_way() {
    assert_eq!(explore_all(WIDE), [211_316, 41_646, 188_597, 15_163].map(Ok));
}

#[test]
fn a_link_that_loses_a_byte_in_one_corner_is_found_out() {
    let corner = Setup { bug: |inbound, outbound| (inbound, outbound) == (2, 1), ..WIDE };
    let barrier = async |world: &Comm<'_>| world.barrier().await;
    assert!(explore::<56>(WIDE, barrier).is_ok());
    assert!(explore::<56>(corner, barrier).is_err());
}

#[test]
fn a_hang_is_found() {
    let both_send = async |world: &Comm<'_>| world.send(world.neighbour(1), Tag(0), &[0u8]).await;
    assert!(explore::<0>(NARROW, both_send).unwrap_err().starts_with("both ranks are stuck"));
}
