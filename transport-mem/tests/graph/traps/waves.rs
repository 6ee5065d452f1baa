use convoke_core::algorithm::{Bfs, Dfs, Echo, SpanningTree, TreeEcho, TreeWave};
use convoke_core::graph::{Id, Node, Port, Site};
use convoke_mem::graph::Fault;

use crate::{PAIR, PATH, TRIANGLE, explore, fault, network};

/// A wave from node 0 that takes the network for a tree. `true` is an echo.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TreeMinded {
    echoes: bool,
    parent: Option<Port>,
    awaited: Option<u32>,
}

impl TreeMinded {
    fn new(echoes: bool) -> Self {
        Self { echoes, parent: None, awaited: None }
    }

    fn handle(&mut self, site: &mut Site<'_, Self>, from: Option<Port>, is_echo: bool) {
        match self.awaited {
            None => {
                site.send_on(from, false);
                (self.parent, self.awaited) =
                    (from, Some(site.degree() - u32::from(from.is_some())));
            }
            Some(awaited) => self.awaited = Some(awaited - u32::from(is_echo)),
        }
        if !self.echoes || self.awaited == Some(0) {
            self.parent.filter(|_| self.echoes).into_iter().for_each(|port| site.send(port, true));
            site.halt();
        }
    }
}

impl Node for TreeMinded {
    const NAME: &str = "usual wave";
    type Message = bool;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(Id(0)) {
            self.handle(site, None, false);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, is_echo: bool) {
        self.handle(site, Some(from), is_echo);
    }
}

#[test]
fn on_a_triangle_a_trees_wave_leaves_messages_undelivered_and_its_echo_deadlocks() {
    let usual = |edges, echoes| explore(&network(edges), |_| TreeMinded::new(echoes), |_, _| true);
    assert_eq!([false, true].map(|echoes| usual(PATH, echoes).unwrap().messages), [2..=2, 4..=4]);
    assert!(matches!(fault(usual(TRIANGLE, false)), Fault::Undelivered { .. }));
    assert_eq!(fault(usual(TRIANGLE, true)), Fault::Stuck(Id(0)));

    let (triangle, refusal) = (network(TRIANGLE), "needs a tree, and this graph is not one");
    let wave = explore(&triangle, |_| TreeWave::new(Id(0), ()), |_, _| true);
    assert_eq!(fault(wave), Fault::Refused(format!("tree-wave {refusal}")));
    let echo = explore(&triangle, |_| TreeEcho::new(Id(0), 1, u8::wrapping_add), |_, _| true);
    assert_eq!(fault(echo), Fault::Refused(format!("tree-echo {refusal}")));
    let counts = |id, node: &Echo<u8>| id != Id(0) || node.total() == Some(&3);
    explore(&triangle, |_| Echo::new(Id(0), 1, u8::wrapping_add), counts).unwrap();
}

#[test]
fn a_flooded_tree_need_not_be_breadth_first() {
    let triangle = network(TRIANGLE);
    let flooded =
        explore(&triangle, |_| SpanningTree::new(Id(0)), |_, n| n.parent() == Some(Id(0)));
    assert!(matches!(fault(flooded), Fault::Wrong(_)));
    explore(&triangle, |_| Bfs::new(Id(0)), |_, node| node.parent() == Some(Id(0))).unwrap();
}

/// Tarry's token: never twice the same way along a link, and to the parent last.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Tarry {
    root: Id,
    /// The root waits for the token even if it had nobody to send it to.
    root_always_waits: bool,
    /// The root halts when it has used its last link.
    root_leaves: bool,
    /// The root halts when the token first comes back.
    root_tries_once: bool,
    parent: Option<Id>,
}

impl Tarry {
    fn pass(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        let is_root = site.id() == self.root;
        let parent = *self.parent.get_or_insert(from.map_or(site.id(), |p| site.neighbour(p).id));
        let mut unused: Vec<_> = site.ports().filter(|&port| !*site.link(port)).collect();
        // The parent last, and back where it came from only if nothing else is left.
        unused.sort_by_key(|&port| (site.neighbour(port).id == parent, Some(port) == from));
        match unused[..] {
            _ if is_root && self.root_tries_once && from.is_some() => site.halt(),
            [] if self.root_always_waits && from.is_none() => {}
            [] => site.halt(),
            [port, ..] => {
                *site.link(port) = true;
                site.send(port, ());
                if unused.len() == 1 && (!is_root || self.root_leaves) {
                    site.halt();
                }
            }
        }
    }
}

impl Node for Tarry {
    const NAME: &str = "usual dfs";
    type Message = ();
    type Link = bool;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.pass(site, None);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, (): ()) {
        self.pass(site, Some(from));
    }
}

#[test]
fn the_root_of_a_depth_first_search_must_leave_at_the_right_moment() {
    let sound = Tarry::default();
    let cases = [
        (&[][..], Tarry { root_always_waits: true, ..sound.clone() }, Fault::Stuck(Id(0))),
        (
            PAIR,
            Tarry { root_leaves: true, ..sound.clone() },
            Fault::Undelivered { from: Id(1), to: Id(0) },
        ),
        (PATH, Tarry { root: Id(1), root_tries_once: true, ..sound.clone() }, Fault::Stuck(Id(2))),
    ];
    for (edges, usual, expected) in cases {
        let (network, root, messages) = (network(edges), usual.root, 2 * edges.len() as u64);
        assert_eq!(fault(explore(&network, |_| usual.clone(), |_, _| true)), expected);
        explore(&network, |_| Tarry { root, ..sound.clone() }, |_, _| true).unwrap();
        let ours = explore(&network, |_| Dfs::new(root), |_, node| node.parent() == Some(root));
        assert_eq!(ours.unwrap().messages, messages..=messages);
    }
}

#[test]
fn tarrys_tree_need_not_be_depth_first() {
    // Node 2 sends the token to the root, which goes on to node 3. But 3 is a neighbour of 2.
    let network = network(&[(0, 1), (0, 2), (0, 3), (1, 2), (2, 3)]);
    let is_path = |id: Id, parent| parent == Some(Id(id.0.saturating_sub(1)));
    let tarry = explore(&network, |_| Tarry::default(), |id, node| is_path(id, node.parent));
    assert_eq!(fault(tarry), Fault::Wrong("at 3".into()));
    explore(&network, |_| Dfs::new(Id(0)), |id, node| is_path(id, node.parent())).unwrap();
}
