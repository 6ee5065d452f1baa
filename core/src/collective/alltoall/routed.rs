//! Alltoall for few peers: one block after another is relayed over the job's tree.
//!
//! Each of the p² blocks makes at most 2⌈log₂ p⌉ hops, in pieces of s bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::route;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size, &|plan, from| {
        plan.each(shape.size, &|plan, to| {
            route(
                plan,
                shape,
                (from, &|| shape.input_block(to)),
                (to, &|| shape.output_block(from)),
            );
        });
    });
}
