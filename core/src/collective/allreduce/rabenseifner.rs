//! Rabenseifner's allreduce: a reduce-scatter by recursive halving, and the same steps backwards
//! as an allgather.
//!
//! About 2⌈log₂ p⌉ rounds for each segment of s bytes; each rank sends about 2n bytes in all.

use crate::collective::binary_blocks::{Block, piece};
use crate::collective::partial::Partial;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let block = Block::of(shape);
    plan.segments(shape.input.len, shape.scratch, &|plan, part| {
        let (held, home) = (shape.input.part(part.clone()), shape.output.part(part));
        block.reduce_scatter(plan, &mut Partial { me: shape.me, held, home, spare: 0 });
        if shape.size == 1 {
            plan.copy(held, home);
        }

        let piece_of = |offset: usize, ranks: usize| home.part(piece(home.len, offset, ranks));
        block.each_larger(plan, home.len, &|plan, peer, part| plan.receive(peer, home.part(part)));
        if let Some(peer) = block.smaller {
            plan.send(peer, piece_of(block.offset, block.ranks));
        }
        for half in levels(block.ranks).rev() {
            let peer = shape.me ^ half;
            plan.exchange(
                peer,
                piece_of(block.offset, 2 * half),
                peer,
                piece_of(block.offset ^ half, 2 * half),
            );
        }
    });
}
