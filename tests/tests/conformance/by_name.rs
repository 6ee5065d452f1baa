//! Boards that search for a real coordinator, most of them over UDP. Their broadcasts are simulated,
//! and all else goes through loopback.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use convoke_core::internals::{Found, Name};
use convoke_core::transport::{Application, ByName, Datagrams, FixedFragments, Locator, Reliable};
use convoke_core::{Cause, Error, Instant, Key, Limit, Result};
use convoke_runtime::Coordinator;
use futures_util::future::{join, join_all};

use crate::applying::{KEY, application, coordinator, pc, take_part};
use crate::lines::{Sockets, Timer, block_on};

const EVERYONE: Ipv4Addr = Ipv4Addr::BROADCAST;
const NOWHERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);

/// Who answers to which name.
#[derive(Default)]
struct Lan(RefCell<Vec<(Name, SocketAddrV4)>>);

impl Lan {
    fn announce(&self, name: &str, address: SocketAddr) {
        self.0.borrow_mut().push((Name::new(&KEY, name), v4(address)));
    }

    fn coordinator(&self, name: &str, size: u32) -> Coordinator {
        let (coordinator, news) = coordinator((Ipv4Addr::LOCALHOST, 0).into(), size);
        std::thread::spawn(|| news.into_iter().count());
        self.announce(name, coordinator.address());
        coordinator
    }

    /// It loses `loss` of a hundred datagrams, in both directions.
    fn socket(&self, loss: u8, seed: u64) -> Socket<'_> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        socket.set_nonblocking(true).unwrap();
        let (answers, random) = (VecDeque::new(), fastrand::Rng::with_seed(seed));
        Socket { lan: self, socket, answers, loss, random }
    }
}

fn v4(address: SocketAddr) -> SocketAddrV4 {
    let SocketAddr::V4(address) = address else { unreachable!() };
    address
}

struct Socket<'a> {
    lan: &'a Lan,
    socket: UdpSocket,
    answers: VecDeque<(SocketAddrV4, Vec<u8>)>,
    loss: u8,
    random: fastrand::Rng,
}

impl Datagrams for Socket<'_> {
    type Address = SocketAddrV4;

    fn receive(&mut self, take: &mut dyn FnMut(SocketAddrV4, &[u8])) -> bool {
        let mut bytes = [0; 2000];
        let real = || {
            let (len, from) = self.socket.recv_from(&mut bytes).ok()?;
            Some((v4(from), bytes[..len].to_vec()))
        };
        let Some((from, bytes)) = self.answers.pop_front().or_else(real) else { return false };
        if self.random.u8(..100) >= self.loss {
            take(from, &bytes);
        }
        true
    }

    fn send(&mut self, to: SocketAddrV4, parts: [&[u8]; 3]) {
        if self.random.u8(..100) < self.loss {
            return;
        } else if to.ip().is_loopback() {
            return drop(self.socket.send_to(&parts.concat(), to));
        }
        assert_eq!(to, SocketAddrV4::new(EVERYONE, Name::PORT));
        for (name, address) in self.lan.0.borrow().iter() {
            let found = Found { id: address.port().into(), address: *address };
            let answer = name.answer(&parts.concat(), || Some(found));
            self.answers.extend(answer.map(|answer| (*address, answer.to_vec())));
        }
    }

    fn everyone(&mut self) -> Option<SocketAddrV4> {
        Some(SocketAddrV4::new(EVERYONE, 1))
    }

    fn poll_at(&self, now: Instant) -> Instant {
        now + Duration::from_millis(1)
    }
}

/// With room for 4 ranks, and windows that take even the handshake in pieces.
type Link<'a> =
    Reliable<Socket<'a>, [SocketAddrV4; 4], FixedFragments<SocketAddrV4, 5, 2, 24>, Timer>;

async fn udp_board<'a>(
    socket: Socket<'a>,
    coordinator: impl Locator<Link<'a>> + Unpin,
    application: Application,
) -> Result<(u32, u32)> {
    let (windows, timer) = (FixedFragments::new(), Timer::new());
    let mut link = Reliable::for_applicant(&application, socket, [NOWHERE; 4], windows, timer)?;
    let config = link.apply(coordinator, &application).await?;
    take_part(config, link).await
}

async fn tcp_board(lan: &Lan, application: Application) -> Result<(u32, u32)> {
    let mut link = Sockets::new().await.link(vec![NOWHERE; 4], application.seed);
    let config = link.apply(ByName::new("a").through(lan.socket(0, 0)), &application).await?;
    take_part(config, link).await
}

/// Runs rank 0 beside the `boards`.
async fn with_pc<R>(
    coordinator: &Coordinator,
    boards: impl Future<Output = R>,
) -> (Result<(u32, u32)>, R) {
    let pc = pc(coordinator.address());
    join(async { tokio::task::spawn_blocking(|| pc.join().unwrap()).await.unwrap() }, boards).await
}

#[test]
fn udp_boards_join_a_pc_although_a_tenth_is_lost() {
    block_on(async {
        let lan = Lan::default();
        let (_other, coordinator) = (lan.coordinator("b", 2), lan.coordinator("a", 4));
        let board = |rank: u32| {
            udp_board(lan.socket(10, rank.into()), ByName::new("a"), application(Some(rank)))
        };
        let outcomes = with_pc(&coordinator, join_all([1, 2, 3].map(board))).await;
        assert_eq!(outcomes, (Ok((0, 6)), vec![Ok((1, 6)), Ok((2, 6)), Ok((3, 6))]));
    });
}

#[test]
fn udp_boards_with_one_seed_all_get_through_at_the_first_call() {
    block_on(async {
        let (lan, mut application) = (Lan::default(), application(None));
        // A second call would come later than this.
        application.join_timeout = Duration::from_secs(4);
        let coordinator = lan.coordinator("a", 4);
        let board = |_| udp_board(lan.socket(0, 0), v4(coordinator.address()), application.clone());
        let (pc, boards) = with_pc(&coordinator, join_all((0..3).map(board))).await;
        let mut boards: Vec<_> = boards.into_iter().map(Result::unwrap).collect();
        boards.sort();
        assert_eq!((pc, boards), (Ok((0, 6)), vec![(1, 6), (2, 6), (3, 6)]));
    });
}

/// The first address has a coordinator that was killed just after it answered.
async fn follows_a_move(lan: &Lan, board: impl Future<Output = Result<(u32, u32)>>) {
    let mute = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    lan.announce("a", mute.local_addr().unwrap());
    let successor = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        lan.0.take();
        with_pc(&lan.coordinator("a", 2), async {}).await.0
    };
    assert_eq!(join(successor, board).await, (Ok((0, 1)), Ok((1, 1))));
}

#[test]
fn a_board_searches_again_when_its_call_is_in_vain() {
    block_on(async {
        let (one, other) = (Lan::default(), Lan::default());
        let over_udp = udp_board(one.socket(0, 0), ByName::new("a"), application(None));
        let over_tcp = tcp_board(&other, application(None));
        join(follows_a_move(&one, over_udp), follows_a_move(&other, over_tcp)).await;
    });
}

#[test]
fn a_udp_board_hears_why_it_cannot_join() {
    block_on(async {
        let lan = Lan::default();
        let search =
            |name, application| udp_board(lan.socket(0, 0), ByName::new(name), application);
        let large = lan.coordinator("a", 5);
        assert_eq!(search("a", application(None)).await, Err(Error::Exhausted(Limit::Ranks)));

        let mut impatient = application(None);
        impatient.join_timeout = Duration::from_millis(500);
        assert_eq!(search("b", impatient.clone()).await, Err(Error::Undiscovered));
        impatient.key = Key::new([2; 32]);
        assert_eq!(search("a", impatient.clone()).await, Err(Error::Undiscovered));
        impatient.join_timeout = Duration::from_secs(10);
        let by_address = udp_board(lan.socket(0, 0), v4(large.address()), impatient).await;
        assert_eq!(by_address, Err(Error::Coordinator(Cause::WrongKey)));

        let rival = lan.coordinator("a", 2);
        let [one, other] = [&large, &rival].map(|coordinator| v4(coordinator.address()));
        let ambiguous = Error::AmbiguousName(one.min(other), one.max(other));
        assert_eq!(search("a", application(None)).await, Err(ambiguous));
    });
}

#[test]
fn boards_on_tcp_and_on_udp_share_a_job() {
    block_on(async {
        let lan = Lan::default();
        let coordinator = lan.coordinator("a", 3);
        // All three talk to each other. The second job has the gateways of the first, for other boards.
        for (tcp, udp) in [(1, 2), (2, 1)] {
            let over_udp = udp_board(lan.socket(5, 0), ByName::new("a"), application(Some(udp)));
            let boards = join(tcp_board(&lan, application(Some(tcp))), over_udp);
            assert_eq!(
                with_pc(&coordinator, boards).await,
                (Ok((0, 3)), (Ok((tcp, 3)), Ok((udp, 3))))
            );
        }
    });
}
