//! Binomial scatter: each rank gets its subtree's blocks in one message, and hands them down.
//!
//! ⌈log₂ p⌉ rounds; the root sends (p − 1)n bytes. Needs equal blocks, and pn ≤ s.

use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let all = if shape.me == shape.root { shape.input } else { Span::scratch(0, shape.scratch) };
    for edge in edges(shape, shape.root).rev() {
        let blocks = all.part(shape.input_blocks.of_all(edge.below));
        if edge.to_parent { plan.receive(edge.peer, blocks) } else { plan.send(edge.peer, blocks) }
    }
    plan.copy(all.part(shape.input_blocks.of(shape.me)), shape.output);
}
