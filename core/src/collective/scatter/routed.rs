//! Scatter for few peers: one block after another is relayed from the root over the job's tree.
//!
//! Each block makes at most 2⌈log₂ p⌉ hops, in pieces of s bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::route;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size, &|plan, rank| {
        route(plan, shape, (shape.root, &|| shape.input_block(rank)), (rank, &|| shape.output));
    });
}
