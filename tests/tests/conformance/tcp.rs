use std::thread;
use std::time::Duration;

use convoke_core::transport::{Config, Driver, Guard};
use convoke_core::{Key, Rank};
use convoke_tcp::{Node, Protocol, Roster, fresh_seed};
use convoke_tests::conformance::{Harness, Setup};

/// Every `N`th rank wants UDP, and with 0 none.
struct Sockets<const N: u32>;

impl<const N: u32> Harness for Sockets<N> {
    type Node = Node;
    const SEEDS: u64 = 1;

    fn launch<R: Send>(setup: Setup, body: impl AsyncFn(&Node) -> R + Sync) -> Vec<R> {
        let run = |roster, rank| {
            let mut config =
                Config::new(Rank(rank), setup.ranks, Key::new([1; 32]), fresh_seed().unwrap());
            (setup.configure)(&mut config);
            let node = Node::new(config, roster, &setup.limits).unwrap();
            node.block_on(body(&node)).unwrap()
        };
        thread::scope(|scope| {
            let protocol =
                |rank: u32| if rank.is_multiple_of(N) { Protocol::Udp } else { Protocol::Tcp };
            let rosters =
                Roster::on_loopback((1..=setup.ranks).map(protocol)).unwrap().into_iter().zip(0..);
            let ranks: Vec<_> =
                rosters.map(|(roster, rank)| scope.spawn(move || run(roster, rank))).collect();
            ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
        })
    }

    /// Holding the lock stops the helper thread too.
    async fn freeze(node: &Node, duration: Duration) {
        node.with_engine(|_| thread::sleep(duration));
    }
}

convoke_tests::conformance!(Sockets<0>);

mod udp {
    use super::Sockets;

    convoke_tests::conformance!(Sockets<1>);
}

mod mixed {
    use super::Sockets;

    convoke_tests::conformance!(Sockets<2>);
}
