//! Reduce for few peers: a binomial reduce up the job's tree, and a relay from rank 0 to the root.
//!
//! At most 2⌈log₂ p⌉ rounds of n bytes, pipelined in segments of s/2.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::route;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.segments(shape.input.len, shape.scratch / 2, &|plan, part| {
        let mut partial = super::partial(shape, part.clone());
        super::binomial::fan_in(plan, shape, 0, &mut partial);
        route(
            plan,
            shape,
            (0, &|| partial.held),
            (shape.root, &|| shape.output.part(part.clone())),
        );
    });
}
