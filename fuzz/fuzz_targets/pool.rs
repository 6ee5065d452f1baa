//! Five boards with four sockets each, which must hang up to make room, on a stack that the input stalls and resets.
//!
//! None may panic or hang, a sum must be right for the members that it is of, and no two may disagree on those.

#![no_main]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::task::{Context, Waker};

use convoke_core::transport::{
    Engine, FixedScratch, FixedStorage, LinkError, Local, Pool, SocketState, Sockets,
};
use convoke_core::{Comm, Error, Instant, Operation, Result, Sum, Tag, job, join};
use convoke_fuzz::wire::{CAPACITY, PATIENCE, Time, config};

const RANKS: usize = 5;
const SOCKETS: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Closed,
    Listening,
    /// With the rank that it calls.
    Calling(usize),
    /// With the socket at the other end, for as long as that knows of it.
    Open(Option<usize>),
}

#[derive(Default)]
struct Socket {
    phase: Phase,
    inbound: VecDeque<u8>,
    /// Nothing arrives, and no call gets through, before then.
    stalled_until: Instant,
}

#[derive(Default)]
struct Network {
    sockets: [Socket; RANKS * SOCKETS],
    now: Instant,
    has_moved: bool,
}

impl Network {
    fn forget(&mut self, at: usize, phase: Phase) {
        if let Phase::Open(Some(other)) = std::mem::replace(&mut self.sockets[at].phase, phase) {
            self.sockets[other].phase = Phase::Open(None);
        }
        self.sockets[at].inbound.clear();
    }

    fn is_stalled(&self, at: usize) -> bool {
        self.now < self.sockets[at].stalled_until
    }

    fn connect_callers(&mut self) {
        for at in 0..self.sockets.len() {
            let Phase::Calling(rank) = self.sockets[at].phase else { continue };
            match (rank * SOCKETS..)
                .take(SOCKETS)
                .find(|&it| self.sockets[it].phase == Phase::Listening)
            {
                _ if self.is_stalled(at) => {}
                Some(other) => {
                    (self.sockets[at].phase, self.sockets[other].phase) =
                        (Phase::Open(Some(other)), Phase::Open(Some(at)));
                    self.has_moved = true;
                }
                None => self.sockets[at].phase = Phase::Closed,
            }
        }
    }
}

/// One board's sockets, from this one on.
struct Stack<'a>(&'a RefCell<Network>, usize);

impl Sockets<SOCKETS> for Stack<'_> {
    fn poll(&mut self, _: Instant) {}

    fn transmit(&mut self, _: Instant) {}

    fn poll_at(&self, _: Instant) -> Instant {
        Instant::NEVER
    }

    fn watch(&mut self, _: &Waker) {}

    fn state(&self, socket: usize) -> SocketState {
        match self.0.borrow().sockets[self.1 + socket].phase {
            Phase::Closed => SocketState::Closed,
            Phase::Listening => SocketState::Listening,
            Phase::Calling(_) => SocketState::Opening,
            Phase::Open(_) => SocketState::Open,
        }
    }

    fn listen(&mut self, socket: usize, _: u16) {
        self.0.borrow_mut().forget(self.1 + socket, Phase::Listening);
    }

    fn connect(&mut self, socket: usize, address: SocketAddrV4, _: u16) {
        self.0
            .borrow_mut()
            .forget(self.1 + socket, Phase::Calling(usize::from(address.port()) - 1));
    }

    fn close(&mut self, socket: usize) {
        self.abort(socket);
    }

    fn abort(&mut self, socket: usize) {
        self.0.borrow_mut().forget(self.1 + socket, Phase::Closed);
    }

    fn can_read(&self, socket: usize) -> bool {
        let (network, at) = (self.0.borrow(), self.1 + socket);
        let Socket { phase, inbound, .. } = &network.sockets[at];
        !network.is_stalled(at) && (!inbound.is_empty() || !matches!(phase, Phase::Open(Some(_))))
    }

    fn can_write(&self, socket: usize) -> bool {
        let sockets = &self.0.borrow().sockets;
        !matches!(sockets[self.1 + socket].phase, Phase::Open(Some(other)) if sockets[other].inbound.len() == CAPACITY)
    }

    fn read(&mut self, socket: usize, buffer: &mut [u8]) -> Result<usize, LinkError> {
        if !self.can_read(socket) {
            return Ok(0);
        }
        let network = &mut *self.0.borrow_mut();
        let inbound = &mut network.sockets[self.1 + socket].inbound;
        if inbound.is_empty() {
            return Err(LinkError::Closed);
        }
        inbound.make_contiguous();
        network.has_moved = true;
        Ok(std::io::Read::read(inbound, buffer).expect("it is in memory"))
    }

    fn write(&mut self, socket: usize, bytes: &[u8]) -> Result<usize, LinkError> {
        let network = &mut *self.0.borrow_mut();
        let Phase::Open(Some(other)) = network.sockets[self.1 + socket].phase else {
            return Err(LinkError::Closed);
        };
        let inbound = &mut network.sockets[other].inbound;
        let len = bytes.len().min(CAPACITY - inbound.len());
        inbound.extend(&bytes[..len]);
        network.has_moved |= len > 0;
        Ok(len)
    }
}

/// For each round, the members as bits.
type Rounds = RefCell<[Option<u32>; 3]>;

async fn program(world: &Comm<'_>, rounds: &Rounds) -> Result<()> {
    let mut outcome = Ok(());
    for round in 0..3 {
        let living = world.shrink().await?;
        let members =
            living.ranks().filter_map(|it| living.translate(it, world)).map(|it| 1 << it.0).sum();
        assert_eq!(*rounds.borrow_mut()[round].get_or_insert(members), members);
        let (mut sum, mut got, step) = ([1u32 << world.rank().0], [0u8], round as i32 + 1);
        let exchange = join(
            living.send(living.neighbour(step), Tag(0), &[1u8]),
            living.recv(living.neighbour(-step), Tag(0), &mut got),
        );
        outcome = outcome.and(exchange.timeout(10 * PATIENCE).await.map(drop));
        outcome = outcome
            .and(living.allreduce(&mut sum, Sum).await.inspect(|()| assert_eq!(sum, [members])));
    }
    outcome
}

async fn board(
    rank: usize,
    network: &RefCell<Network>,
    time: &Time,
    rounds: &Rounds,
) -> Result<(), Error> {
    let mut addresses: [_; RANKS] =
        std::array::from_fn(|it| SocketAddrV4::new(Ipv4Addr::LOCALHOST, it as u16 + 1));
    let link = Pool::new(Stack(network, rank * SOCKETS), &mut addresses, 1, rank as u64, time);
    let storage = FixedStorage::<RANKS, { SOCKETS + 1 }, 12, 96, 0, 2, 2>::new();
    let node = Local::new(
        Engine::new(config(rank as u32, RANKS as u32), link, storage)?,
        FixedScratch::<64, 3>::default(),
    );
    job::run(&node, async |world| program(world, rounds).await).await
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (network, time, rounds) = (RefCell::default(), Time::default(), Rounds::default());
    let mut boards = Vec::from_iter(
        (0..RANKS).map(|rank| (rank, Box::pin(board(rank, &network, &time, &rounds)))),
    );
    // For each fault: the turns before it, a socket, and what befalls that.
    let (mut faults, mut turns, mut failures) =
        (input.as_chunks::<3>().0.iter().take(24).peekable(), 0, 0);
    while !boards.is_empty() {
        boards.retain_mut(|(_, board)| {
            let outcome = board.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            outcome.map(|it| failures += usize::from(it.is_err())).is_pending()
        });
        let fault = faults.next_if(|&&[wait, ..]| turns >= wait % 64);
        let socket = fault.map(|&[_, socket, _]| usize::from(socket) % (RANKS * SOCKETS));
        turns = if fault.is_some() { 0 } else { turns.saturating_add(1) };
        boards.retain(|(rank, _)| {
            !(matches!(fault, Some([.., 255])) && socket.map(|it| it / SOCKETS) == Some(*rank))
        });
        let network = &mut *network.borrow_mut();
        match socket.zip(fault) {
            Some((at, [.., 224..=255])) => network.forget(at, Phase::Closed),
            Some((at, &[.., span])) => {
                network.sockets[at].stalled_until = network.now + PATIENCE / 100 * span.into()
            }
            None => {}
        }
        network.connect_callers();
        time.pass(if std::mem::take(&mut network.has_moved) { 1 } else { 50 });
        network.now = time.now();
        assert!(network.now < Instant::ZERO + 300 * PATIENCE, "{} boards hang", boards.len());
    }
    assert!(failures == 0 || input.len() >= 3, "it fails with no faults");
});
