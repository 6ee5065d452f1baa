//! Alltoall in place: each pair of ranks swaps its two blocks through the scratch.
//!
//! p − 1 swaps at each rank, in pieces of s bytes; each block is sent once. Needs equal blocks.

use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::route;

/// In step k, ranks whose numbers add up to k, modulo p, are partners.
pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size, &|plan, step| {
        let peer = (step + shape.size - shape.me) % shape.size;
        if peer == shape.me {
            return;
        }
        let block = shape.output_block(peer);
        plan.segments(block.len, shape.scratch, &|plan, part| {
            let spare = Span::scratch(0, part.len());
            plan.exchange(peer, block.part(part.clone()), peer, spare);
            plan.copy(spare, block.part(part));
        });
    });
}

/// For few peers: one pair after another, over the job's tree.
pub(crate) fn plan_routed(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.each(shape.size * shape.size, &|plan, pair| {
        let (low, high) = (pair / shape.size, pair % shape.size);
        if low >= high {
            return;
        }
        plan.segments(shape.output_blocks.longest(), shape.scratch, &|plan, part| {
            let spare = Span::scratch(0, part.len());
            let [for_low, for_high] =
                [low, high].map(|rank| shape.output_block(rank).part(part.clone()));
            route(plan, shape, (low, &|| for_high), (high, &|| spare));
            route(plan, shape, (high, &|| for_low), (low, &|| for_high));
            if shape.me == high {
                plan.copy(spare, for_low);
            }
        });
    });
}
