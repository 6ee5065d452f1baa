//! Binomial gather: each rank collects its subtree's blocks, and hands them up in one message.
//!
//! ⌈log₂ p⌉ rounds; the root receives (p − 1)n bytes. Needs equal blocks, and pn ≤ s.

use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let all = if shape.me == shape.root { shape.output } else { Span::scratch(0, shape.scratch) };
    plan.copy(shape.input, all.part(shape.output_blocks.of(shape.me)));
    for edge in edges(shape, shape.root) {
        let blocks = all.part(shape.output_blocks.of_all(edge.below));
        if edge.to_parent { plan.send(edge.peer, blocks) } else { plan.receive(edge.peer, blocks) }
    }
}
