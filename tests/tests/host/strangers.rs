//! Connections from those who do not hold the key, and ranks that come at the wrong time.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use convoke::{Cause, Error, Limits, Rank, Result, Sum};
use convoke_core::transport::{Application, Config, Driver};
use convoke_core::{Key, job};
use convoke_runtime::{Coordinator, Listening, Node, Roster, Terms, fresh_seed};
use convoke_tests::pattern;

const KEY: Key = Key::new([1; 32]);

fn application(rank: u32, size: u32) -> Application {
    let mut application = Application::new(Some(Rank(rank)), KEY, fresh_seed().unwrap());
    application.size = Some(size);
    application
}

fn coordinator(size: u32, join_timeout: Duration) -> Coordinator {
    let mut terms = Terms::new(KEY, size);
    terms.join_timeout = join_timeout;
    Coordinator::start("127.0.0.1:0".parse().unwrap(), terms, drop).unwrap()
}

/// Says `bytes`, and returns all that comes back before the other side hangs up.
fn knock(address: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.write_all(bytes).unwrap();
    stream.read_to_end(&mut reply).unwrap();
    reply
}

fn greeting(oldest: u8, newest: u8) -> Vec<u8> {
    [b"CNVK", &[oldest, newest][..], &[9; 16]].concat()
}

fn pester(address: SocketAddr) -> Vec<TcpStream> {
    assert_eq!(knock(address, &pattern(1, 22)).len(), 22);
    assert_eq!(knock(address, &greeting(3, 9))[..6], *b"CNVK\x02\x02");
    assert_eq!(knock(address, &[greeting(2, 2), pattern(2, 64)].concat())[22..], [0; 64]);
    (0..200).map(|_| TcpStream::connect(address).unwrap()).collect()
}

#[test]
fn strangers_learn_nothing_and_do_not_hold_up_a_job() {
    let coordinator = coordinator(3, Config::JOIN_TIMEOUT);
    let _silent = pester(coordinator.address());
    let rank = |rank| -> Result<u32> {
        let (roster, config) = Roster::from_coordinator(
            coordinator.address(),
            &application(rank, 3),
            &Listening::default(),
        )?;
        let address = roster.address(Rank(rank)).unwrap();
        assert!(address.ip().is_loopback());
        let node = Node::new(config, roster, &Limits::HOST)?;
        let _silent = pester(address);
        let mut sum = [rank];
        node.block_on(job::run(&*node, async |world| world.allreduce(&mut sum, Sum).await))??;
        Ok(sum[0])
    };
    let sums = thread::scope(|scope| {
        [0, 1, 2].map(|number| scope.spawn(move || rank(number))).map(|rank| rank.join().unwrap())
    });
    assert_eq!(sums, [Ok(3); 3]);
}

#[test]
fn of_several_addresses_a_rank_takes_the_one_where_its_coordinator_is() {
    let here = std::net::SocketAddr::from(([127, 0, 0, 1], 0));
    let silent = std::net::TcpListener::bind(here).unwrap();
    let other = Coordinator::start(here, Terms::new(Key::new([2; 32]), 1), drop).unwrap();
    let own = coordinator(1, Config::JOIN_TIMEOUT);
    let addresses = [silent.local_addr().unwrap(), other.address(), own.address()];
    let apply = |addresses: &[_]| {
        Roster::from_coordinator(addresses, &application(0, 1), &Listening::default()).map(drop)
    };
    assert_eq!(apply(&addresses), Ok(()));
    assert_eq!(apply(&[other.address(); 2]), apply(&[other.address()]));
    assert!(apply(&[other.address()]).is_err());
}

#[test]
fn the_coordinator_says_why_a_rank_cannot_join() {
    let coordinator = coordinator(3, Duration::from_millis(500));
    let apply = |application: Application| {
        Roster::from_coordinator(coordinator.address(), &application, &Listening::default())
            .map(drop)
            .unwrap_err()
    };
    let mut impostor = application(0, 3);
    impostor.key = Key::new([2; 32]);
    assert_eq!(apply(impostor), Error::Coordinator(Cause::WrongKey));
    assert_eq!(apply(application(0, 4)), Error::Coordinator(Cause::WrongJob));
    assert_eq!(apply(application(3, 3)), Error::NoSuchRank { rank: Rank(3), size: 3 });
    assert_eq!(apply(application(0, 3)), Error::Lost { rank: Rank(1), cause: Cause::Absent });
    coordinator.rank_has_ended(Rank(2));
    assert_eq!(apply(application(0, 3)), Error::Lost { rank: Rank(2), cause: Cause::Quit });
}
