//! Pairwise reduce-scatter: every rank sends each block straight to its owner, who lays the p
//! contributions side by side and combines them in the pinned order.
//!
//! p − 1 rounds for each segment of s/p bytes; each rank sends (p − 1)n bytes. Needs room for p
//! elements in the scratch.

use crate::collective::reduce;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.segments(shape.input_blocks.longest(), shape.scratch / shape.size, &|plan, part| {
        let result = shape.output.part(part.clone());
        let share = |rank: usize| Span::scratch(rank * result.len, result.len);
        let input = |rank: usize| shape.input_block(rank).part(part.clone());

        plan.copy(input(shape.me), share(shape.me));
        plan.each(shape.size - 1, &|plan, step| {
            let (to, from) = (shape.after(step + 1), shape.before(step + 1));
            plan.exchange(to, input(to), from, share(from));
        });
        reduce::side_by_side(plan, shape.size, share(0), result);
    });
}
