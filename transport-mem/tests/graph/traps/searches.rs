use std::time::Duration;

use convoke_core::algorithm::{Canceller, TreeSearch, TreeSearchAbort};
use convoke_core::graph::{Id, Node, Port, Site};
use convoke_mem::graph::Fault;

use crate::{PAIR, explore, fault, network};

const SEARCH: Option<u64> = None;
const NOT_FOUND: Option<u64> = Some(0);
const CANCEL: Option<u64> = Some(u64::MAX);

/// A search on two nodes, in which a holder answers with its id and tells nobody else.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Usual {
    root: Id,
    holder: Id,
    /// The root cancels when it has the answer.
    cancels: bool,
    found: Option<Id>,
}

impl Node for Usual {
    const NAME: &str = "usual tree-search";
    type Message = Option<u64>;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        match (site.is(self.root), site.is(self.holder)) {
            (true, true) => {
                self.found = Some(self.holder);
                site.halt();
            }
            (true, false) => site.send_all(SEARCH),
            _ => {}
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Option<u64>) {
        match message {
            SEARCH if site.id() == self.holder => site.send(from, Some(self.holder.0)),
            SEARCH => site.send(from, NOT_FOUND),
            NOT_FOUND | CANCEL => {}
            Some(id) => {
                self.found = Some(Id(id));
                if self.cancels {
                    site.send_all(CANCEL);
                }
            }
        }
        site.halt();
    }
}

#[track_caller]
fn search(root: u64, holder: u64, cancels: bool) -> Option<Fault> {
    let (pair, root, holder) = (network(PAIR), Id(root), Id(holder));
    let knows = |id, found| id != root || found == Some(holder);
    explore(&pair, |id| TreeSearch::new(root, id == holder), |id, n| knows(id, n.holder()))
        .unwrap();
    for canceller in [Canceller::Holder, Canceller::Root] {
        let ours = |id| TreeSearchAbort::new(root, id == holder, Duration::ZERO, canceller);
        explore(&pair, ours, |id, node| knows(id, node.holder())).unwrap();
    }
    let usual = explore(
        &pair,
        |_| Usual { root, holder, cancels, found: None },
        |id, n| knows(id, n.found),
    );
    usual.is_err().then(|| fault(usual))
}

#[test]
fn nodes_below_the_holder_wait_for_ever() {
    assert_eq!(search(0, 1, false), None);
    assert_eq!(search(1, 1, false), Some(Fault::Stuck(Id(0))));
}

#[test]
fn a_holder_with_id_0_reads_as_not_found() {
    assert_eq!(search(1, 0, false), Some(Fault::Wrong("at 1".into())));
}

#[test]
fn a_cancel_is_undelivered_if_nodes_halt_on_their_answer() {
    assert_eq!(search(0, 1, true), Some(Fault::Undelivered { from: Id(0), to: Id(1) }));
}
