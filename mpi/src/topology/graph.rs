//! Graphs: those of which every rank knows all, and distributed ones.

use super::{create, lacking};
use crate::abi::*;
use crate::argument::{Array, Integers, Out};
use crate::comm::Comm;
use crate::comm::topology::{Edges, Graph, Topology};
use crate::error::{Result, ensure};
use crate::group::or_undefined;
use crate::handle::Held;
use crate::info::Hints;
use crate::request::complete;

fn narrow(values: &[usize], room: usize) -> impl Iterator<Item = i32> {
    values.iter().take(room).map(|value| *value as i32)
}

fn ranks(comm: &Comm, ranks: Array<i32>, len: usize) -> Result<Vec<usize>> {
    ranks.read(len)?.iter().map(|rank| comm.group.check(*rank, ERR_RANK)).collect()
}

impl Graph {
    fn read(comm: &Comm, nodes: usize, ends: Integers, edges: Array<i32>) -> Result<Self> {
        ensure!(
            nodes <= comm.group.len(),
            ERR_ARG,
            "{} ranks cannot fill a graph of {nodes}",
            comm.group.len()
        );
        let ends = ends.counts(nodes)?;
        ensure!(ends.is_sorted(), ERR_ARG, "the index falls");
        let edges = ranks(comm, edges, ends.last().copied().unwrap_or(0))?;
        ensure!(edges.iter().all(|node| *node < nodes), ERR_ARG, "an edge leads to no node");
        Ok(Self { ends, edges })
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology.as_deref() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(lacking("graph topology")),
        }
    }

    pub(crate) fn neighbours(&self, node: usize) -> &[usize] {
        &self.edges[node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]]
    }
}

pub(crate) fn graph_create(
    comm: Held<Comm>,
    nodes: usize,
    ends: Integers,
    edges: Array<i32>,
    _: bool,
    new: Out<Handle>,
) -> Result<()> {
    let graph = Graph::read(&comm, nodes, ends, edges)?;
    create(
        &comm,
        nodes,
        &[&[nodes], &*graph.ends, &*graph.edges].concat(),
        Topology::Graph(graph),
        new,
    )
}

pub(crate) fn graph_map(
    comm: Held<Comm>,
    nodes: usize,
    ends: Integers,
    edges: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    Graph::read(&comm, nodes, ends, edges)?;
    rank.set(or_undefined(Some(comm.rank).filter(|rank| *rank < nodes)))
}

pub(crate) fn graphdims_get(comm: Held<Comm>, nodes: Integers, edges: Integers) -> Result<()> {
    let graph = Graph::of(&comm)?;
    nodes.set(graph.ends.len()).and(edges.set(graph.edges.len()))
}

pub(crate) fn graph_get(
    comm: Held<Comm>,
    most_ends: usize,
    most_edges: usize,
    ends: Array<i32>,
    edges: Array<i32>,
) -> Result<()> {
    let graph = Graph::of(&comm)?;
    ends.write(narrow(&graph.ends, most_ends)).and(edges.write(narrow(&graph.edges, most_edges)))
}

pub(crate) fn graph_neighbors_count(comm: Held<Comm>, rank: i32, count: Integers) -> Result<()> {
    count.set(Graph::of(&comm)?.neighbours(comm.group.check(rank, ERR_RANK)?).len())
}

pub(crate) fn graph_neighbors(
    comm: Held<Comm>,
    rank: i32,
    room: usize,
    neighbours: Array<i32>,
) -> Result<()> {
    neighbours.write(narrow(Graph::of(&comm)?.neighbours(comm.group.check(rank, ERR_RANK)?), room))
}

impl Edges {
    fn read(comm: &Comm, len: usize, others: Array<i32>, weights: Array<i32>) -> Result<Self> {
        ensure!(
            len == 0 || weights.address() != WEIGHTS_EMPTY,
            ERR_ARG,
            "there are edges, and no weights"
        );
        let weights = (weights.address() != UNWEIGHTED)
            .then(|| weights.read(len).map(<[_]>::to_vec))
            .transpose()?;
        Ok(Self { ranks: ranks(comm, others, len)?, weights })
    }

    fn of(comm: &Comm) -> Result<&[Self; 2]> {
        match comm.topology.as_deref() {
            Some(Topology::Distributed(edges)) => Ok(edges),
            _ => Err(lacking("distributed graph topology")),
        }
    }

    fn write(&self, room: usize, ranks: Array<i32>, weights: Array<i32>) -> Result<()> {
        let own = self
            .weights
            .iter()
            .flatten()
            .filter(|_| ![UNWEIGHTED, WEIGHTS_EMPTY].contains(&weights.address()));
        ranks.write(narrow(&self.ranks, room)).and(weights.write(own.copied().take(room)))
    }
}

pub(crate) fn dist_graph_create_adjacent(
    comm: Held<Comm>,
    indegree: usize,
    sources: Array<i32>,
    source_weights: Array<i32>,
    outdegree: usize,
    destinations: Array<i32>,
    destination_weights: Array<i32>,
    _: Hints,
    _: bool,
    new: Out<Handle>,
) -> Result<()> {
    let edges = [
        Edges::read(&comm, indegree, sources, source_weights)?,
        Edges::read(&comm, outdegree, destinations, destination_weights)?,
    ];
    create(&comm, comm.group.len(), &[], Topology::Distributed(edges), new)
}

pub(crate) fn dist_graph_create(
    comm: Held<Comm>,
    len: usize,
    sources: Array<i32>,
    degrees: Integers,
    destinations: Array<i32>,
    weights: Array<i32>,
    _: Hints,
    _: bool,
    new: Out<Handle>,
) -> Result<()> {
    let (core, degrees) = (comm.intra()?, degrees.counts(len)?);
    let given = Edges::read(&comm, degrees.iter().sum(), destinations, weights)?;
    let sources = ranks(&comm, sources, len)?
        .into_iter()
        .zip(degrees)
        .flat_map(|(rank, degree)| std::iter::repeat_n(rank, degree));
    // Each end of an edge is told of it: whether it goes out there, the other end, and the weight.
    let mut notes = vec![Vec::new(); core.size()];
    for (at, (from, &to)) in sources.zip(&given.ranks).enumerate() {
        let weight = given.weights.as_ref().map_or(0, |weights| weights[at]);
        notes[to].push([0, from as i32, weight]);
        notes[from].push([1, to as i32, weight]);
    }
    let (sent, mut received) =
        (notes.iter().map(Vec::len).collect::<Vec<_>>(), vec![0; core.size()]);
    complete(core.alltoall(&sent, &mut received))?;
    let mut own = vec![[0; 3]; received.iter().sum()];
    complete(core.alltoallv(&notes.concat(), &sent, &mut own, &received))?;
    let edges = [0, 1].map(|direction| {
        let own = own.iter().filter(|note| note[0] == direction);
        let weights = given.weights.as_ref().map(|_| own.clone().map(|note| note[2]).collect());
        Edges { ranks: own.map(|note| note[1] as usize).collect(), weights }
    });
    create(&comm, comm.group.len(), &[], Topology::Distributed(edges), new)
}

pub(crate) fn dist_graph_neighbors_count(
    comm: Held<Comm>,
    indegree: Integers,
    outdegree: Integers,
    is_weighted: Out<i32>,
) -> Result<()> {
    let [incoming, outgoing] = Edges::of(&comm)?;
    indegree.set(incoming.ranks.len()).and(outdegree.set(outgoing.ranks.len()))?;
    is_weighted.set(incoming.weights.is_some() || outgoing.weights.is_some())
}

pub(crate) fn dist_graph_neighbors(
    comm: Held<Comm>,
    most_in: usize,
    sources: Array<i32>,
    source_weights: Array<i32>,
    most_out: usize,
    destinations: Array<i32>,
    destination_weights: Array<i32>,
) -> Result<()> {
    let [incoming, outgoing] = Edges::of(&comm)?;
    incoming.write(most_in, sources, source_weights).and(outgoing.write(
        most_out,
        destinations,
        destination_weights,
    ))
}
