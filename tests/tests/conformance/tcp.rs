use std::thread;
use std::time::Duration;

use convoke_core::transport::{Config, Driver, Guard};
use convoke_core::{Key, Rank};
use convoke_tcp::{Node, Roster, fresh_seed};
use convoke_tests::conformance::{Harness, Setup};

struct Tcp;

impl Harness for Tcp {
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
            let rosters = Roster::on_loopback(setup.ranks).unwrap().into_iter().zip(0..);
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

convoke_tests::conformance!(Tcp);
