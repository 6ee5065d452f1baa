//! Allgather for few peers: a binomial gather up the job's tree, and a broadcast down it.
//!
//! 2⌈log₂ p⌉ rounds, of up to pn bytes. It works in the output, and needs no scratch.

use crate::collective::broadcast;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::{Edge, edges};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    fan_in(plan, shape, edges(shape, 0));
    broadcast::binomial::plan(plan, &shape.with_first_as_root());
}

pub(super) fn fan_in(plan: &mut Plan<'_>, shape: &Shape<'_>, edges: impl Iterator<Item = Edge>) {
    plan.copy(shape.input, shape.output_block(shape.me));
    for edge in edges {
        let blocks = shape.output.part(shape.output_blocks.of_all(edge.below));
        if edge.to_parent { plan.send(edge.peer, blocks) } else { plan.receive(edge.peer, blocks) }
    }
}
