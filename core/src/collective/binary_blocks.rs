//! Reduce-scatter by recursive halving, for any number of ranks (Rabenseifner's binary blocks).
//!
//! The ranks form blocks whose sizes are the powers of two in p, largest first. Each block halves
//! its vector between ranks 1, 2, 4, … apart, and then hands its pieces to the next larger block.
//! Nearest first is what makes this the pinned order. In the end each rank of the largest block
//! holds one piece of the result.

use core::ops::Range;

use super::partial::Partial;
use super::schedule::Plan;
use super::shape::Shape;
use super::tree::levels;

/// The piece of `0..len` that is left to the rank at `offset` in a block of `ranks`.
pub(super) fn piece(len: usize, offset: usize, ranks: usize) -> Range<usize> {
    levels(ranks).fold(0..len, |piece, half| {
        let middle = piece.start + piece.len() / 2;
        if offset & half == 0 { piece.start..middle } else { middle..piece.end }
    })
}

pub(super) struct Block {
    pub(super) ranks: usize,
    /// This rank's place in it.
    pub(super) offset: usize,
    /// The rank of the next smaller block whose piece includes this rank's.
    pub(super) smaller: Option<usize>,
    start: usize,
}

impl Block {
    pub(super) fn of(shape: &Shape<'_>) -> Self {
        let ranks = 1 << (shape.me ^ shape.size).ilog2();
        let start = shape.size & !(2 * ranks - 1);
        let (offset, rest) = (shape.me - start, shape.size & (ranks - 1));
        let smaller = rest.checked_ilog2().map(|log| start + ranks + offset % (1 << log));
        Self { ranks, offset, smaller, start }
    }

    /// Goes through the ranks of the next larger block whose pieces make up this rank's.
    pub(super) fn each_larger(
        &self,
        plan: &mut Plan<'_>,
        len: usize,
        body: &dyn Fn(&mut Plan<'_>, usize, Range<usize>),
    ) {
        let larger = self.start & self.start.wrapping_neg();
        plan.each(larger / self.ranks, &|plan, turn| {
            let offset = self.offset + turn * self.ranks;
            body(plan, self.start - larger + offset, piece(len, offset, larger));
        });
    }

    /// The scratch from `partial.spare` on must hold half the vector.
    pub(super) fn reduce_scatter(&self, plan: &mut Plan<'_>, partial: &mut Partial) {
        let len = partial.home.len;
        for half in levels(self.ranks) {
            let [keep, give] =
                [self.offset, self.offset ^ half].map(|offset| piece(len, offset, 2 * half));
            partial.absorb(plan, partial.me ^ half, keep, Some(give));
        }
        if let Some(peer) = self.smaller {
            partial.absorb(plan, peer, piece(len, self.offset, self.ranks), None);
        }
        self.each_larger(plan, len, &|plan, peer, part| plan.send(peer, partial.held.part(part)));
    }
}
