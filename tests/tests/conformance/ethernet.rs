//! smoltcp stacks on a simulated Ethernet that loses frames.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use convoke_core::transport::{Clock, Config, Guard};
use convoke_core::{Instant, Rank, Result, Tag, job, wait_all};
use convoke_heap::Limits;
use convoke_smoltcp::{SmoltcpLink, Stack};
use convoke_tests::conformance::{Harness, Setup};
use smoltcp::iface::{Interface, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::wire::{EthernetAddress, IpCidr};

use crate::boards::{self, Board};

struct Hub {
    boards: Vec<Board>,
    queues: Vec<RefCell<VecDeque<Vec<u8>>>>,
    random: RefCell<fastrand::Rng>,
    /// Frames lost, of a thousand.
    loss: u32,
    lost: Cell<u32>,
}

#[derive(Clone)]
struct Port(Rc<Hub>, usize);

struct Frame(Vec<u8>);

impl phy::RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Port {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let (Self(hub, from), mut frame) = (self, vec![0; len]);
        let result = write(&mut frame);
        for to in
            (0..hub.boards.len()).filter(|&to| to != from && [0xff, to as u8].contains(&frame[5]))
        {
            if hub.random.borrow_mut().u32(..1000) < hub.loss {
                hub.lost.set(hub.lost.get() + 1);
            } else {
                hub.queues[to].borrow_mut().push_back(frame.clone());
                hub.boards[to].interrupt();
            }
        }
        result
    }
}

impl phy::Device for Port {
    type RxToken<'a> = Frame;
    type TxToken<'a> = Self;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Frame, Self)> {
        self.0.queues[self.1].borrow_mut().pop_front().map(|frame| (Frame(frame), self.clone()))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<Self> {
        Some(self.clone())
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

type Node = boards::Node<SmoltcpLink<'static, 'static, Port, Board, 8>>;

fn address(rank: usize) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 10 + rank as u8), 7400)
}

fn stack(mut device: Port) -> Stack<'static, Port> {
    let config =
        smoltcp::iface::Config::new(EthernetAddress([2, 0, 0, 0, 0, device.1 as u8]).into());
    let mut interface = Interface::new(config, &mut device, smoltcp::time::Instant::ZERO);
    interface.update_ip_addrs(|own| {
        own.push(IpCidr::new((*address(device.1).ip()).into(), 24)).unwrap()
    });
    Stack { interface, device, sockets: SocketSet::new(vec![]) }
}

/// Returns the results, and how many frames were lost.
fn launch<R>(setup: Setup, loss: u32, body: impl AsyncFn(&Node) -> R) -> (Vec<R>, u32) {
    let boards = Board::several(setup.ranks);
    let (queues, random) =
        (vec![RefCell::default(); boards.len()], fastrand::Rng::with_seed(setup.seed).into());
    let hub = Rc::new(Hub { boards: boards.clone(), queues, random, loss, lost: 0.into() });
    let addresses = &*Vec::leak((0..boards.len()).map(address).collect());
    let running = Cell::new(setup.ranks);
    let task = async |rank: Rank| {
        let mut board = boards[rank.index()].clone();
        let stack = &*Box::leak(Box::new(RefCell::new(stack(Port(hub.clone(), rank.index())))));
        let buffer = || SocketBuffer::new(vec![0; 4000]);
        let sockets =
            [(); _].map(|()| stack.borrow_mut().sockets.add(Socket::new(buffer(), buffer())));
        let link = SmoltcpLink::new(
            stack,
            sockets,
            addresses,
            &boards::config(setup, rank),
            board.clone(),
        );
        let result = body(&boards::node(setup, rank, link.unwrap())).await;
        running.set(running.get() - 1);
        // The firmware goes on polling its stack.
        poll_fn(|cx| {
            let Stack { interface, device, sockets } = &mut *stack.borrow_mut();
            let now = board.now();
            interface.poll(
                smoltcp::time::Instant::from_micros((now.as_nanos() / 1000) as i64),
                device,
                sockets,
            );
            board.wake_at(now + Duration::from_millis(50), cx.waker());
            if running.get() == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        stack.borrow_mut().sockets = SocketSet::new(vec![]);
        result
    };
    (boards::run(&boards, (0..setup.ranks).map(Rank).map(&task)), hub.lost.get())
}

struct Ethernet;

impl Harness for Ethernet {
    type Node = Node;
    const SEEDS: u64 = 2;
    // A lost frame costs a second at least, and so does each ARP request.
    const PAUSE: Duration = Duration::from_secs(6);
    const LIVENESS: Duration = Config::LIVENESS;

    fn launch<R>(setup: Setup, body: impl AsyncFn(&Node) -> R) -> Vec<R> {
        launch(setup, 5, body).0
    }

    async fn freeze(node: &Node, duration: Duration) {
        crate::freeze_local(node, duration).await;
    }
}

convoke_tests::conformance!(Ethernet);

fn setup(ranks: u32, seed: u64) -> Setup {
    Setup { ranks, limits: Limits::SMALLEST, configure: |_| (), seed }
}

#[test]
fn seven_ranks_dial_one_board_at_once() {
    let mut lost = 0;
    for seed in 0..10 {
        let program = async |world: &convoke_core::Comm<'_>| {
            let mut heard = [[0u32]; 7];
            if world.rank() != Rank(7) {
                return world.send(Rank(7), Tag(0), &[world.rank().0]).await;
            }
            for place in &mut heard {
                world.recv(convoke_core::Any, Tag(0), place).await?;
            }
            heard.sort();
            assert_eq!(heard.concat(), [0, 1, 2, 3, 4, 5, 6]);
            Ok(())
        };
        let outcome = launch(setup(8, seed), 10, async |node| job::run(node, program).await);
        assert_eq!(outcome.0, [Ok(()); 8], "seed {seed}");
        lost += outcome.1;
    }
    assert!(lost > 10, "the network lost only {lost} frames");
}

#[test]
fn boards_may_power_up_in_any_order() {
    for delays in [[20, 0, 0, 0], [0, 20, 0, 0], [0, 30, 20, 10], [30, 0, 20, 0]] {
        let (results, _) = launch(setup(4, 0), 5, async |node| {
            let rank = node.with_engine(|engine| engine.rank());
            crate::freeze_local(node, Duration::from_secs(delays[rank.index()])).await;
            job::run(node, async |world| world.barrier().await).await
        });
        assert_eq!(results, [Ok(()); 4], "{delays:?}");
    }
}

/// Virtual time passes only for a timer here, so this shows that none is involved.
#[test]
fn send_send_receive_waits_for_no_timer() {
    let mut setup = setup(2, 0);
    setup.limits.credit = 1000;
    let program = async |world: &convoke_core::Comm<'_>| -> Result<Duration> {
        let (peer, start): (_, Instant) = (world.neighbour(1), world.now());
        for _ in 0..10 {
            world.send(peer, Tag(0), &[1u8]).await?;
            world.send(peer, Tag(0), &[2u8]).await?;
            wait_all(&mut [
                world.recv(peer, Tag(0), &mut [0u8]),
                world.recv(peer, Tag(0), &mut [0u8]),
            ])
            .await?;
        }
        Ok(world.now() - start)
    };
    for took in launch(setup, 0, async |node| job::run(node, program).await).0 {
        assert!(took.unwrap() < Duration::from_millis(1), "{took:?}");
    }
}
