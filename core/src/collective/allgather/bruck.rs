//! Bruck's allgather: each rank doubles the run of blocks that it has, from its own upwards.
//!
//! ⌈log₂ p⌉ rounds; each rank sends (p − 1)n bytes. A run that wraps round goes as two messages,
//! so every block lands in its place and nothing need be rotated.

use crate::collective::schedule::{Plan, receive, send};
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.copy(shape.input, shape.output_block(shape.me));
    for have in levels(shape.size) {
        let run = |first: usize| {
            let end = first + have.min(shape.size - have);
            let parts = [first..end.min(shape.size), 0..end.saturating_sub(shape.size)];
            parts
                .into_iter()
                .filter(|ranks| !ranks.is_empty())
                .map(|ranks| shape.output.part(shape.output_blocks.of_all(ranks)))
        };
        let (to, from) = (shape.before(have), shape.after(have));
        plan.together(
            run(from)
                .map(|span| receive(from, span))
                .chain(run(shape.me).map(|span| send(to, span))),
        );
    }
}
