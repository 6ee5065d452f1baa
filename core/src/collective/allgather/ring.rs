//! Ring allgather: each rank passes on to the next the block that it got last.
//!
//! p − 1 rounds of n bytes, between neighbours only. So each block enters each host once.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size - 1, &|plan, step| {
        let [outgoing, incoming] =
            [step, step + 1].map(|back| shape.output_block(shape.before(back)));
        let outgoing = if step == 0 { shape.input } else { outgoing };
        plan.exchange(shape.after(1), outgoing, shape.before(1), incoming);
    });
    plan.copy(shape.input, shape.output_block(shape.me));
}
