//! Binomial reduce: each rank combines what its children send, and sends that up.
//!
//! ⌈log₂ p⌉ rounds of n bytes, pipelined in segments of s/2.

use crate::collective::partial::Partial;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.segments(shape.input.len, shape.scratch / 2, &|plan, part| {
        let mut partial = super::partial(shape, part);
        fan_in(plan, shape, shape.root, &mut partial);
        if shape.me == shape.root {
            plan.copy(partial.held, partial.home);
        }
    });
}

/// Leaves the result in `root`'s `partial.held`.
pub(crate) fn fan_in(plan: &mut Plan<'_>, shape: &Shape<'_>, root: usize, partial: &mut Partial) {
    for edge in edges(shape, root) {
        match edge.to_parent {
            true => plan.send(edge.peer, partial.held),
            false => partial.absorb(plan, edge.peer, partial.all(), None),
        }
    }
}
