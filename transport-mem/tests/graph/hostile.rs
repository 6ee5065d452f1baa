//! No message makes a built-in node panic or spin, whatever its state.

use std::time::Duration;

use convoke_core::algorithm::*;
use convoke_core::graph::{Id, Neighbour, Node, Port, Site};
use convoke_core::internals::Outlet;
use convoke_mem::Edges;

struct Sink<N: Node> {
    links: [N::Link; 3],
    has_timer: bool,
    is_over: bool,
}

impl<N: Node> Outlet<N> for Sink<N> {
    fn has(&self, _: Id) -> bool {
        true
    }

    fn nodes(&self) -> u64 {
        4
    }

    fn link(&mut self, port: Port) -> &mut N::Link {
        &mut self.links[port.index()]
    }

    fn send(&mut self, port: Port, _: N::Message) {
        assert!(port.index() < self.links.len());
    }

    fn set_timer(&mut self, _: Duration) {
        self.has_timer = true;
    }

    fn halt(&mut self) {
        self.is_over = true;
    }

    fn fail(&mut self, _: convoke_core::Error) {
        self.is_over = true;
    }
}

/// Small numbers, which name variants, and the greatest of each width.
fn bytes(random: &mut fastrand::Rng) -> Vec<u8> {
    let number = |_| match random.u8(..12) {
        8 => vec![0xff, 0xff, 0xff, 0xff, 0x0f],
        9 => [&[random.u8(0xfe..); 1][..], &[0xff; 8], &[1]].concat(),
        10 => vec![0xff],
        small => vec![if random.bool() { small } else { small % 2 }],
    };
    (0..8).flat_map(number).collect()
}

fn pester<N: Node>(node: N) {
    let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
    let neighbours =
        [(1, 1), (5, 2), (0, Neighbour::MAX_WEIGHT)].map(|(id, w)| Neighbour::weighted(Id(id), w));
    for _ in 0..2000 {
        let (mut node, id) = (node.clone(), Id(random.u64(2..4)));
        let neighbours = &neighbours[..random.usize(1..=3)];
        let mut sink = Sink { links: Default::default(), has_timer: false, is_over: false };
        node.start(&mut Site::new(id, neighbours, &mut sink));
        for _ in 0..40 {
            let port = Port(random.u32(..neighbours.len() as u32));
            let message = postcard::from_bytes(&bytes(&mut random)).ok();
            let message = message.filter(|_| N::listens(&sink.links[port.index()]));
            let ticks = message.is_none() && std::mem::take(&mut sink.has_timer);
            match message {
                _ if sink.is_over => break,
                Some(message) => {
                    node.receive(&mut Site::new(id, neighbours, &mut sink), port, message);
                    taken += 1;
                }
                None if ticks => node.tick(&mut Site::new(id, neighbours, &mut sink)),
                None => {}
            }
        }
    }
    assert!(taken > 500, "{} took {taken} messages", N::NAME);
}

#[test]
fn no_message_makes_a_node_panic() {
    // Half of the nodes that are pestered have this id.
    let root = Id(2);
    pester(Lcr::new(Id(1)));
    pester(Hs::new());
    pester(FloodMax::optimised(9));
    pester(TreeWave::new(root, 0u8));
    pester(Echo::new(root, 0u64, Ord::max));
    pester(TreeEcho::new(root, 0u64, Ord::max));
    pester(TreeSearch::new(root, false));
    pester(TreeSearchAbort::new(root, false, Duration::ZERO, Canceller::Holder));
    pester(SpanningTree::new(root));
    pester(Bfs::new(root));
    pester(Dfs::new(root));
    pester(Ring::new(root));
    pester(Topology::<Edges>::new(root));
    pester(Diameter::new(root));
    pester(ShortestPaths::new(root));
    pester(Mst::new());
    pester(Colouring::new(1));
    pester(Mis::new(0));
    pester(MaxFlow::new(root, Id(0)));
    pester(Heal::new(Duration::ZERO, 9));
}
