//! Collectives along the edges of a topology, or of any other graph.

use std::collections::{BTreeMap, HashMap};

use convoke::Rank;

use super::side::{Side, Spec};
use super::{Collective, Kind};
use crate::abi::{BYTE, Handle};
use crate::argument::{Address, Array, Integers};
use crate::comm::Comm;
use crate::comm::topology::Topology;
use crate::datatype::Data;
use crate::error::Result;
use crate::handle::Held;
use crate::topology::lacking;

/// A peer among all ranks of the core's communicator, and the block that goes there or comes from there.
type Edge = (usize, Data);

/// Each step has an edge out and an edge in, or less.
fn of_steps(
    comm: Held<Comm>,
    terms: u32,
    steps: impl Iterator<Item = [Option<Edge>; 2]>,
) -> Result<Collective> {
    let (nothing, mut peers, mut blocks) =
        (Spec::Equal(Address(0), 0, BYTE).whole(1)?, Vec::new(), [Vec::new(), Vec::new()]);
    for step in steps {
        for (edge, blocks) in step.into_iter().zip(&mut blocks) {
            peers.push(edge.as_ref().map(|(peer, _)| Rank(*peer as u32)));
            blocks.push(edge.map_or_else(|| nothing.clone(), |(_, data)| data));
        }
    }
    let [input, output] = blocks.map(Side::Blocks);
    Ok(Collective::new(comm, Kind::Sparse(terms, peers), Some(input), output))
}

/// Puts edges in the one order that the core needs: by how far they go round the ring, and then as they are listed.
pub(super) fn along(
    comm: Held<Comm>,
    terms: u32,
    sends: Vec<Edge>,
    receives: Vec<Edge>,
) -> Result<Collective> {
    let all = &comm.cores()?.all;
    let (own, size, mut steps) =
        (all.rank().index(), all.size(), BTreeMap::<_, [Option<Edge>; 2]>::new());
    for (side, edges) in [sends, receives].into_iter().enumerate() {
        let mut counts = HashMap::<_, usize>::new();
        for edge in edges {
            let distance = [size + edge.0 - own, size + own - edge.0][side] % size;
            let count = counts.entry(distance).or_default();
            steps.entry((distance, *count)).or_default()[side] = Some(edge);
            *count += 1;
        }
    }
    of_steps(comm, terms, steps.into_values())
}

/// With `is_gather`, every neighbour gets the one block of the input.
fn exchange(comm: Held<Comm>, input: Spec, output: Spec, is_gather: bool) -> Result<Collective> {
    let outgoing = |len| {
        if is_gather { input.whole(1).map(|data| vec![data; len]) } else { input.blocks(len) }
    };
    let (sources, destinations) =
        match comm.topology.as_deref().ok_or_else(|| lacking("topology"))? {
            Topology::Cartesian(grid) => {
                let neighbours = grid.neighbours(comm.rank);
                let (sent, received) =
                    (outgoing(neighbours.len())?, output.blocks(neighbours.len())?);
                // What goes down comes from above. That keeps the blocks apart when both neighbours are one rank.
                let edge = |side: usize, blocks: &[Data]| {
                    neighbours[side].map(|peer| (peer, blocks[side].clone()))
                };
                return of_steps(
                    comm,
                    0,
                    (0..neighbours.len())
                        .map(|side| [edge(side, &sent), edge(side ^ 1, &received)]),
                );
            }
            Topology::Graph(graph) => (graph.neighbours(comm.rank), graph.neighbours(comm.rank)),
            Topology::Distributed([incoming, outgoing]) => (&*incoming.ranks, &*outgoing.ranks),
        };
    let sends = destinations.iter().copied().zip(outgoing(destinations.len())?).collect();
    let receives = sources.iter().copied().zip(output.blocks(sources.len())?).collect();
    along(comm, 0, sends, receives)
}

pub(crate) fn neighbor_allgather(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    exchange(comm, Spec::Equal(from, sent, sent_type), Spec::Equal(into, count, datatype), true)
}

pub(crate) fn neighbor_allgatherv(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    counts: Integers,
    offsets: Integers,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    exchange(
        comm,
        Spec::Equal(from, sent, sent_type),
        Spec::Varied(into, counts, offsets, datatype),
        true,
    )
}

pub(crate) fn neighbor_alltoall(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    exchange(comm, Spec::Equal(from, sent, sent_type), Spec::Equal(into, count, datatype), false)
}

pub(crate) fn neighbor_alltoallv(
    from: Address,
    sent: Integers,
    places: Integers,
    sent_type: Handle,
    into: Address,
    counts: Integers,
    offsets: Integers,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    exchange(
        comm,
        Spec::Varied(from, sent, places, sent_type),
        Spec::Varied(into, counts, offsets, datatype),
        false,
    )
}

pub(crate) fn neighbor_alltoallw(
    from: Address,
    sent: Integers,
    places: Integers,
    sent_types: Array<Handle>,
    into: Address,
    counts: Integers,
    offsets: Integers,
    types: Array<Handle>,
    comm: Held<Comm>,
) -> Result<Collective> {
    exchange(
        comm,
        Spec::Mixed(from, sent, places, sent_types),
        Spec::Mixed(into, counts, offsets, types),
        false,
    )
}
