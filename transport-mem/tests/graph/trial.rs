//! The tools themselves.

use std::time::Duration;

use convoke_core::Error;
use convoke_core::algorithm::{Bfs, Echo, Heal, Lcr, MaxFlow, SpanningTree, Topology};
use convoke_core::graph::{Id, Node, Port, Site, Synchronised};
use convoke_mem::graph::{Fault, Mishap, Network, Trial};

use crate::{PAIR, PATH, TRIANGLE, each, explore, fault, network, ring};

/// Node 0 sends `burst` messages on each link at the start.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Chatter {
    burst: u8,
    /// They go back and forth for ever.
    bounces: bool,
    heard: Vec<u8>,
}

impl Node for Chatter {
    const NAME: &str = "chatter";
    type Message = u8;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(Id(0)) {
            (0..self.burst).for_each(|number| site.send_all(number));
            if !self.bounces {
                site.halt();
            }
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, number: u8) {
        if self.bounces {
            return site.send(from, number);
        }
        self.heard.push(number);
        if self.heard.len() == self.burst.into() {
            site.halt();
        }
    }
}

#[test]
fn equal_states_are_merged_and_each_link_keeps_its_order() {
    let star = network(&[(0, 1), (0, 2), (0, 3)]);
    let make = |_| Chatter { burst: 4, bounces: false, heard: Vec::new() };
    let in_order = |id, node: &Chatter| id == Id(0) || node.heard == [0, 1, 2, 3];
    // There are 12! / 4!³ = 34,650 orders, and each leaf has five states.
    let proof = explore(&star, make, in_order).unwrap();
    assert_eq!((proof.states, proof.endings, proof.messages, proof.backlog), (125, 1, 12..=12, 4));
    for seed in 0..20 {
        let run = Trial::new(&star).seed(seed).simulate(make).unwrap();
        each(in_order)(&run.snapshot()).unwrap();
        let costs = run.costs;
        assert_eq!((costs.messages, costs.bytes, costs.rounds, costs.backlog), (12, 12, 1, 4));
    }
}

#[test]
fn nodes_that_never_stop_talking_are_found_out() {
    let (pair, make) = (network(PAIR), |_| Chatter { burst: 1, bounces: true, heard: Vec::new() });
    assert_eq!(fault(explore(&pair, make, |_, _| true)), Fault::Endless);
    assert_eq!(Trial::new(&pair).max_events(1000).simulate(make).err(), Some(Fault::TooLarge));
}

#[test]
fn simulations_reach_the_endings_that_the_explorer_counts() {
    let triangle = network(TRIANGLE);
    let parents = |seed| {
        let run = Trial::new(&triangle).seed(seed).simulate(|_| SpanningTree::new(Id(0))).unwrap();
        run.snapshot().members.iter().map(|member| member.node.parent()).collect::<Vec<_>>()
    };
    assert_eq!(parents(7), parents(7));
    assert_eq!((0..100).map(parents).collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(explore(&triangle, |_| SpanningTree::new(Id(0)), |_, _| true).unwrap().endings, 3);
}

#[test]
fn a_failure_has_the_shortest_way_to_it() {
    let failure = explore(&network(PATH), |_| Echo::new(Id(0), 5u8, Ord::max), |_, _| false);
    let path = "0 -> 1: Wave(5)\n  1 -> 2: Wave(5)\n  2 -> 1: Echo(5)\n  1 -> 0: Echo(5)";
    assert_eq!(
        failure.unwrap_err().to_string(),
        format!("the result is wrong: at 0, after:\n  {path}")
    );
}

#[track_caller]
fn failure<N: Node>(network: &Network, make: impl Fn(Id) -> N) -> String {
    let (simulated, explored) =
        (Trial::new(network).simulate(&make), explore(network, &make, |_, _| true));
    match (simulated.err(), fault(explored)) {
        (Some(Fault::Failed { error, .. }), Fault::Failed { error: same, .. }) if error == same => {
            error.to_string()
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn inputs_that_cannot_work_are_errors() {
    let triangle = network(TRIANGLE);
    assert_eq!(failure(&triangle, |_| Bfs::new(Id(9))), Error::NoSuchNode(Id(9)).to_string());
    assert_eq!(
        failure(&triangle, |_| MaxFlow::new(Id(0), Id(9))),
        Error::NoSuchNode(Id(9)).to_string()
    );
    assert!(failure(&triangle, |_| MaxFlow::new(Id(1), Id(1))).contains("must be different"));
    assert!(
        failure(&ring(&[0, 1, 2, 3]), |id| Lcr::new(Id(id.0 ^ 2))).contains("must be a neighbour")
    );
    assert!(
        failure(&ring(&[0, 1, 2, 3]), |id| Lcr::new(Id(id.0 ^ 1))).contains("face the same way")
    );
    assert!(failure(&triangle, |_| Heal::new(Duration::MAX, 2)).contains("at least the number"));
    let short = |_| Topology::<heapless::Vec<_, 2>>::new(Id(0));
    assert!(failure(&triangle, short).contains("more edges than"));
    let twice = |_| Synchronised::new(Chatter { burst: 2, bounces: false, heard: Vec::new() });
    assert!(failure(&triangle, twice).contains("sent twice on one link"));
}

#[test]
fn mishaps_must_be_possible() {
    let (path, heal) = (network(PATH), |_| Heal::new(Duration::from_secs(1), 3));
    let refusal =
        |mishap| Trial::new(&path).mishap(mishap).simulate(heal).err().map(|f| f.to_string());
    assert_eq!(refusal(Mishap::Crash(Id(3))).unwrap(), "there is no node 3");
    assert_eq!(refusal(Mishap::Cut(Id(0), Id(2))).unwrap(), "there is no link between 0 and 2");
    assert_eq!(refusal(Mishap::Cut(Id(1), Id(0))), None);
    let halting = Trial::new(&path).mishap(Mishap::Crash(Id(1))).simulate(|_| Bfs::new(Id(0)));
    assert_eq!(
        halting.err(),
        Some(Fault::Refused("bfs assumes that no node or link fails".into()))
    );
}

#[test]
fn a_network_is_one_simple_connected_graph() {
    let refusal = |ids: &[u64], edges: &[(u64, u64, u64)]| {
        Network::new(ids.to_vec(), edges.to_vec()).unwrap_err().to_string()
    };
    assert_eq!(refusal(&[], &[]), "a network needs a node");
    assert!(refusal(&[4, 4], &[]).starts_with("two nodes have the id 4"));
    assert_eq!(refusal(&[0, 1], &[(0, 2, 1)]), "the edge 0-2 leads to no node");
    assert_eq!(refusal(&[0, 1], &[(1, 1, 1)]), "the edge 1-1 is a loop");
    assert!(refusal(&[0, 1], &[(0, 1, 0)]).starts_with("the weight of 0-1"));
    assert_eq!(refusal(&[0, 1], &[(0, 1, 1), (1, 0, 2)]), "the edge 0-1 is listed twice");
    assert_eq!(refusal(&[0, 1, 2], &[(0, 1, 1)]), "no path leads from 0 to 2");
}

/// Node 0 sends this again and again, and the others halt at once.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Nagging(Note);

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
struct Note(u8, #[serde(skip)] u8);

impl Node for Nagging {
    const NAME: &str = "nagging";
    type Message = Note;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(Id(0)) { self.tick(site) } else { site.halt() }
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        site.send_all(self.0.clone());
        site.set_timer(Duration::ZERO);
    }

    fn receive(&mut self, _: &mut Site<'_, Self>, _: Port, _: Note) {}
}

#[test]
fn a_channel_that_grows_for_ever_is_counted_and_explained() {
    let pair = network(PAIR);
    let failure = Trial::new(&pair)
        .max_memory(2 << 20)
        .explore(|_| Nagging(Note(0, 0)), |_| Ok(()))
        .unwrap_err();
    assert_eq!(failure.fault, Fault::Undelivered { from: Id(0), to: Id(1) });
    // Channels of 1 to 1,024 messages, at 4 bytes each, fill that much.
    assert!(failure.states < 1024, "{}", failure.states);
}

#[test]
fn a_message_that_would_not_arrive_as_it_was_sent_spoils_a_proof() {
    let fault = fault(explore(&network(PAIR), |_| Nagging(Note(0, 1)), |_, _| true));
    assert!(fault.to_string().contains("does not read a node's message back"), "{fault}");
}
