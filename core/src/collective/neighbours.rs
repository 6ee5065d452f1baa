//! An exchange with the neighbours in a grid, two dimensions at a time.
//!
//! ⌈d/2⌉ rounds for d dimensions; a block to each neighbour.

use super::Collective;
use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::schedule::{Plan, WIDTH, receive, send};
use super::shape::{Shape, Span};
use crate::vocabulary::Kind;
use crate::{Element, Grid};

/// # Neighbour exchange
///
/// These are collectives. A buffer with a block for each neighbour has two for each dimension in turn:
/// for the lower neighbour, then for the higher. Blocks past an open edge are left alone.
impl<const D: usize> Grid<'_, D> {
    /// Sends `input` to every neighbour, and collects theirs in `output`.
    #[track_caller]
    pub fn neighbour_allgather<'b, T: Element>(
        &'b self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'b, 'b> {
        Builder::new(self, Kind::NeighbourAllgather, input, output)
            .count(input.len())
            .len(Output, input.len().saturating_mul(2 * D))
            .neighbours(self.neighbours())
            .run(|_| |plan, shape| exchange(plan, shape, &|_| shape.input))
    }

    /// Sends each neighbour its block of `input`, and collects theirs in `output`.
    #[track_caller]
    pub fn neighbour_alltoall<'b, T: Element>(
        &'b self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'b, 'b> {
        let count = input.len().div_ceil((2 * D).max(1));
        Builder::new(self, Kind::NeighbourAlltoall, input, output)
            .count(count)
            .len(Input, count * 2 * D)
            .len(Output, count * 2 * D)
            .neighbours(self.neighbours())
            .run(|_| |plan, shape| exchange(plan, shape, &|side| shape.input_block(side)))
    }
}

fn exchange(plan: &mut Plan<'_>, shape: &Shape<'_>, outgoing: &dyn Fn(usize) -> Span) {
    plan.segments(shape.neighbours.len(), WIDTH / 2, &|plan, sides| {
        // What goes down comes from above. That keeps the blocks apart when both neighbours are one rank.
        let pair = |side: usize| {
            let (to, from) = (shape.neighbours[side], shape.neighbours[side ^ 1]);
            let incoming = from.map(|from| receive(from.index(), shape.output_block(side ^ 1)));
            incoming.into_iter().chain(to.map(|to| send(to.index(), outgoing(side))))
        };
        plan.together(sides.flat_map(pair));
    });
}
