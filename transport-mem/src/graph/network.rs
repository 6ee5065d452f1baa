//! A whole graph, laid out for feeding its nodes.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use convoke_core::graph::{Id, Neighbour, Node, Port, Shape};

use super::Mishap;

/// A connected, undirected graph with weights.
///
/// Each link has two *ends*, numbered node after node in the order of their ports. The messages on
/// their way to an end are its channel.
#[derive(Clone, Debug)]
pub struct Network {
    ids: Vec<Id>,
    indices: HashMap<Id, usize>,
    /// Each node's first end, and then the number of ends.
    starts: Vec<usize>,
    neighbours: Vec<Neighbour>,
    owners: Vec<u32>,
    opposites: Vec<u32>,
}

/// Why a list of nodes and edges is no [`Network`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(String);

impl Network {
    /// Each edge is two ids and a weight, and is listed once.
    pub fn new(
        ids: impl IntoIterator<Item = u64>,
        edges: impl IntoIterator<Item = (u64, u64, u64)>,
    ) -> Result<Self, Malformed> {
        let refuse = |reason: String| Err(Malformed(reason));
        let (ids, mut indices): (Vec<_>, _) = (ids.into_iter().map(Id).collect(), HashMap::new());
        for (index, &id) in ids.iter().enumerate() {
            if indices.insert(id, index).is_some() {
                return refuse(format!(
                    "two nodes have the id {id}, so nothing can tell them apart"
                ));
            }
        }
        let mut ends = Vec::new();
        for (a, b, weight) in edges {
            for (here, there) in [(a, b), (b, a)] {
                let Some(&owner) = indices.get(&Id(here)) else {
                    return refuse(format!("the edge {a}-{b} leads to no node"));
                };
                ends.push((owner as u32, Neighbour::weighted(Id(there), weight)));
            }
            if a == b {
                return refuse(format!("the edge {a}-{b} is a loop"));
            } else if !(1..=Neighbour::MAX_WEIGHT).contains(&weight) {
                return refuse(format!("the weight of {a}-{b} must be from 1 to 10^12"));
            }
        }
        match ids[..] {
            [] => return refuse("a network needs a node".into()),
            [only] => ends.push((0, Neighbour::new(only))),
            _ => {}
        }
        ends.sort_unstable();

        let start = |node| ends.partition_point(|end| (end.0 as usize) < node);
        let starts: Vec<_> = (0..=ids.len()).map(start).collect();
        let opposite = |&(owner, Neighbour { id, weight, .. }): &(u32, Neighbour)| {
            let (there, back) = (indices[&id], Neighbour::weighted(ids[owner as usize], weight));
            let theirs = &ends[starts[there]..starts[there + 1]];
            (starts[there] + theirs.partition_point(|end| end.1 < back)) as u32
        };
        let opposites = ends.iter().map(opposite).collect();
        let (owners, neighbours) = ends.into_iter().unzip();
        let network = Self { ids, indices, starts, neighbours, owners, opposites };
        network.check_links().map(|()| network)
    }

    /// Fails if an edge is there twice, or a node cannot be reached.
    fn check_links(&self) -> Result<(), Malformed> {
        let (mut seen_from, mut stack) = (vec![None; self.ids.len()], vec![0]);
        seen_from[0] = Some(usize::MAX);
        while let Some(node) = stack.pop() {
            for next in self.all_ends(node).map(|end| self.owner(self.opposite(end))) {
                match seen_from[next].replace(node) {
                    None => stack.push(next),
                    Some(last) if last == node => {
                        let (a, b) = (self.ids[node], self.ids[next]);
                        return Err(Malformed(format!("the edge {a}-{b} is listed twice")));
                    }
                    Some(_) => {}
                }
            }
        }
        let unreached = seen_from.iter().position(Option::is_none);
        unreached.map_or(Ok(()), |node| {
            Err(Malformed(format!("no path leads from {} to {}", self.ids[0], self.ids[node])))
        })
    }

    /// The nodes, in the order given.
    pub fn ids(&self) -> &[Id] {
        &self.ids
    }

    /// Where `id` stands among them.
    pub fn index(&self, id: Id) -> Option<usize> {
        self.indices.get(&id).copied()
    }

    /// Whether it is such a network.
    pub fn is(&self, shape: Shape) -> bool {
        let degree = (0..self.ids.len()).map(|node| self.all_ends(node).len()).max().unwrap_or(0);
        shape.admits(self.ids.len() as u64, self.neighbours.len() as u64 / 2, degree as u64)
    }

    fn all_ends(&self, node: usize) -> Range<usize> {
        self.starts[node]..self.starts[node + 1]
    }

    /// Only a ring of one sees its link to itself.
    pub(super) fn ends<N: Node>(&self, node: usize) -> Range<usize> {
        if self.ids.len() == 1 && N::NETWORK != Shape::Ring { 0..0 } else { self.all_ends(node) }
    }

    pub(super) fn neighbours<N: Node>(&self, node: usize) -> &[Neighbour] {
        &self.neighbours[self.ends::<N>(node)]
    }

    pub(super) fn end_count(&self) -> usize {
        self.neighbours.len()
    }

    pub(super) fn end(&self, node: usize, port: Port) -> usize {
        assert!(port.index() < self.all_ends(node).len(), "there is no port {}", port.0);
        self.starts[node] + port.index()
    }

    pub(super) fn owner(&self, end: usize) -> usize {
        self.owners[end] as usize
    }

    pub(super) fn port(&self, end: usize) -> Port {
        Port((end - self.starts[self.owner(end)]) as u32)
    }

    pub(super) fn opposite(&self, end: usize) -> usize {
        self.opposites[end] as usize
    }

    /// The sender and the receiver of this end's channel.
    pub(super) fn route(&self, end: usize) -> (Id, Id) {
        (self.neighbours[end].id, self.ids[self.owner(end)])
    }

    /// One end of each link that `mishap` breaks.
    pub(super) fn severed(&self, mishap: Mishap) -> Vec<usize> {
        let (id, other) = match mishap {
            Mishap::Crash(id) => (id, None),
            Mishap::Cut(id, other) => (id, Some(other)),
        };
        let breaks = |&end: &usize| {
            let there = self.neighbours[end].id;
            there != id && other.is_none_or(|other| other == there)
        };
        self.index(id).into_iter().flat_map(|node| self.all_ends(node)).filter(breaks).collect()
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Malformed {}
