//! Linear scatter: the root sends each block straight to its rank, 8 at a time.
//!
//! p − 1 messages; each block is sent once.

use crate::collective::schedule::{Plan, WIDTH, send};
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    if shape.me != shape.root {
        return plan.receive(shape.root, shape.output);
    }
    plan.segments(shape.size, WIDTH, &|plan, ranks| {
        plan.together(
            ranks.filter(|&rank| rank != shape.me).map(|rank| send(rank, shape.input_block(rank))),
        );
    });
    plan.copy(shape.input_block(shape.me), shape.output);
}
