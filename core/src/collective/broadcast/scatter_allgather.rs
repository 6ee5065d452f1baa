//! Van de Geijn's broadcast: a binomial scatter of p pieces, and then a ring allgather.
//!
//! ⌈log₂ p⌉ + p − 1 rounds; no rank sends more than 2n bytes.

use core::ops::Range;

use crate::collective::allgather;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Blocks, Shape};
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let output_blocks = Blocks::Equal(shape.output.len.div_ceil(shape.size));
    let pieces = |ranks: Range<usize>| shape.output.part(output_blocks.of_all(ranks));
    for edge in edges(shape, shape.root).rev() {
        if edge.to_parent {
            plan.receive(edge.peer, pieces(edge.below))
        } else {
            plan.send(edge.peer, pieces(edge.below))
        }
    }
    allgather::ring::plan(
        plan,
        &Shape { input: pieces(shape.me..shape.me + 1), output_blocks, ..*shape },
    );
}
