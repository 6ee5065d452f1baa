//! Pairwise alltoall: in step k, send to the rank k ahead and receive from the one k behind.
//! Four steps run at once.
//!
//! p − 1 messages from each rank; each block is sent once.

use crate::collective::schedule::{Plan, WIDTH, receive, send};
use crate::collective::shape::{Shape, Span};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    exchange(plan, shape, &|to| shape.input_block(to));
}

/// `block` gives what goes to a rank.
#[inline]
pub(crate) fn exchange(plan: &mut Plan<'_>, shape: &Shape<'_>, block: &impl Fn(usize) -> Span) {
    plan.segments(shape.size - 1, WIDTH / 2, &|plan, steps| {
        plan.together(steps.flat_map(|step| {
            let (to, from) = (shape.after(step + 1), shape.before(step + 1));
            [receive(from, shape.output_block(from)), send(to, block(to))]
        }));
    });
    plan.copy(block(shape.me), shape.output_block(shape.me));
}
