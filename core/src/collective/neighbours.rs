//! An exchange with the neighbours in a grid, two dimensions at a time.
//!
//! ⌈d/2⌉ rounds for d dimensions; a block to each neighbour.

use super::Collective;
use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::schedule::{Plan, WIDTH, receive, send};
use super::shape::{Shape, Span};
use crate::vocabulary::Kind;
use crate::{Comm, Element, Rank};

/// `neighbours` has the lower and then the higher for each dimension.
#[inline]
#[track_caller]
pub(crate) fn allgather<'b, T: Element>(
    comm: &'b Comm<'b>,
    neighbours: &'b [Option<Rank>],
    input: &'b [T],
    output: &'b mut [T],
) -> Collective<'b, 'b> {
    Builder::new(comm, Kind::NeighbourAllgather, input, output)
        .count(input.len())
        .len(Output, input.len().saturating_mul(neighbours.len()))
        .neighbours(neighbours)
        .run(|_| |plan, shape| exchange(plan, shape, &|_| shape.input))
}

#[inline]
#[track_caller]
pub(crate) fn alltoall<'b, T: Element>(
    comm: &'b Comm<'b>,
    neighbours: &'b [Option<Rank>],
    input: &'b [T],
    output: &'b mut [T],
) -> Collective<'b, 'b> {
    let count = input.len().div_ceil(neighbours.len().max(1));
    Builder::new(comm, Kind::NeighbourAlltoall, input, output)
        .count(count)
        .len(Input, count * neighbours.len())
        .len(Output, count * neighbours.len())
        .neighbours(neighbours)
        .run(|_| |plan, shape| exchange(plan, shape, &|side| shape.input_block(side)))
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
