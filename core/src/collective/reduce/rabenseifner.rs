//! Rabenseifner's reduce: a reduce-scatter by recursive halving, and a gather of the pieces.
//!
//! For each segment of s/2 bytes, ⌈log₂ p⌉ rounds and the gather. In all, the root receives about
//! 2n bytes, and every other rank about n.

use crate::collective::binary_blocks::{Block, piece};
use crate::collective::schedule::{Plan, WIDTH, receive};
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let (block, holders) = (Block::of(shape), 1 << shape.size.ilog2());
    plan.segments(shape.input.len, shape.scratch / 2, &|plan, part| {
        let mut partial = super::partial(shape, part);
        block.reduce_scatter(plan, &mut partial);
        let piece_of = |rank: usize| piece(partial.home.len, rank, holders);
        if shape.me == shape.root {
            plan.segments(holders, WIDTH, &|plan, ranks| {
                let others = ranks.filter(|&rank| rank != shape.me);
                plan.together(others.map(|rank| receive(rank, partial.home.part(piece_of(rank)))));
            });
            if shape.size == 1 {
                plan.copy(partial.held, partial.home);
            }
        } else if shape.me < holders {
            plan.send(shape.root, partial.held.part(piece_of(shape.me)));
        }
    });
}
