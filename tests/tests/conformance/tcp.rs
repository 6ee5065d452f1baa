use std::thread;
use std::time::Duration;

use convoke_conformance::{Harness, Setup};
use convoke_core::transport::{Config, Driver, Guard};
use convoke_core::{Key, Rank};
use convoke_runtime::{Listening, Node, Protocol, Roster, Shared, fresh_seed};

/// Ranks take turns at `COUNT` of these, from `FIRST` on: how they listen, and whether with one copy.
const WAYS: [(Protocol, bool); 5] = [
    (Protocol::Shm, true),
    (Protocol::Auto, false),
    (Protocol::Auto, true),
    (Protocol::Udp, true),
    (Protocol::Tcp, true),
];

struct Sockets<const FIRST: usize, const COUNT: usize>;

impl<const FIRST: usize, const COUNT: usize> Harness for Sockets<FIRST, COUNT> {
    type Node = Shared;
    const SEEDS: u64 = 1;

    fn launch<R: Send>(setup: Setup, body: impl AsyncFn(&Shared) -> R + Sync) -> Vec<R> {
        let run = |roster, rank| {
            let mut config =
                Config::new(Rank(rank), setup.ranks, Key::new([1; 32]), fresh_seed().unwrap());
            (setup.configure)(&mut config);
            let node = Node::new(config, roster, &setup.limits).unwrap();
            node.block_on(body(&node)).unwrap()
        };
        thread::scope(|scope| {
            let ways = WAYS[FIRST..][..COUNT].iter().cycle().take(setup.ranks as usize);
            let listening = ways.map(|&way| {
                let mut listening = Listening::default();
                (listening.protocol, listening.single_copy) = way;
                listening
            });
            let rosters = Roster::on_loopback(listening).unwrap().into_iter().zip(0..);
            let ranks: Vec<_> =
                rosters.map(|(roster, rank)| scope.spawn(move || run(roster, rank))).collect();
            ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
        })
    }

    /// Holding the lock stops the progress thread too.
    async fn freeze(node: &Shared, duration: Duration) {
        node.with_engine(|_| thread::sleep(duration));
    }
}

convoke_conformance::conformance!(Sockets<4, 1>);

mod udp {
    convoke_conformance::conformance!(crate::tcp::Sockets<3, 1>);
}

#[cfg(target_os = "linux")]
mod shm {
    convoke_conformance::conformance!(crate::tcp::Sockets<0, 1>);
}

/// The first two ranks share memory, and only one of them reads the other's.
mod mixed {
    convoke_conformance::conformance!(crate::tcp::Sockets<1, 4>);
}
