//! Gather for few peers: one block after another is relayed to the root over the job's tree.
//!
//! Each block makes at most 2⌈log₂ p⌉ hops, in pieces of s bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::route;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size, &|plan, rank| {
        route(plan, shape, (rank, &|| shape.input), (shape.root, &|| shape.output_block(rank)));
    });
}
