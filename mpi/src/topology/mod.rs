//! Topologies. No rank is ever reordered.

pub(crate) mod cartesian;
pub(crate) mod graph;

use crate::abi::{CART, DIST_GRAPH, ERR_TOPOLOGY, GRAPH, Handle, UNDEFINED};
use crate::argument::Out;
use crate::comm::Comm;
use crate::comm::topology::Topology;
use crate::error::{Error, Result};
use crate::handle::Held;

pub(crate) fn lacking(what: &str) -> Error {
    Error::new(ERR_TOPOLOGY, format!("the communicator has no {what}"))
}

/// Gives the first so many `ranks` a communicator with a topology, on whose `terms` all must agree.
fn create(
    comm: &Comm,
    ranks: usize,
    terms: &[usize],
    topology: Topology,
    new: Out<Handle>,
) -> Result<()> {
    comm.intra()?;
    let made = comm.split(terms, (comm.rank < ranks).then_some(0), 0)?;
    Comm::give(made.map(|made| made.with(topology)), new)
}

pub(crate) fn topo_test(comm: Held<Comm>, kind: Out<i32>) -> Result<()> {
    kind.set(match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => CART,
        Some(Topology::Graph(_)) => GRAPH,
        Some(Topology::Distributed(_)) => DIST_GRAPH,
        None => UNDEFINED,
    })
}
