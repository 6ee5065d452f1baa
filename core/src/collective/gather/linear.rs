//! Linear gather: every rank sends its block straight to the root, which takes 8 at a time.
//!
//! p − 1 messages; each block is sent once.

use crate::collective::schedule::{Plan, WIDTH, receive};
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    if shape.me != shape.root {
        return plan.send(shape.root, shape.input);
    }
    plan.copy(shape.input, shape.output_block(shape.me));
    plan.segments(shape.size, WIDTH, &|plan, ranks| {
        plan.together(
            ranks
                .filter(|&rank| rank != shape.me)
                .map(|rank| receive(rank, shape.output_block(rank))),
        );
    });
}
