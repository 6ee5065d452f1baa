//! Reduce.

pub(super) mod binomial;
pub(super) mod rabenseifner;
pub(super) mod tree;

use core::ops::Range;

use super::partial::Partial;
use super::schedule::{Algorithm, Plan};
use super::shape::{Shape, Span};
use super::tree::levels;

const SHORT: usize = 64 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers {
        tree::plan
    } else if !shape.suits_pieces()
        || !shape.exceeds(3)
        || shape.spans_hosts()
        || shape.is_short(shape.input.len, SHORT)
    {
        binomial::plan
    } else {
        rabenseifner::plan
    }
}

/// For one segment of at most half the scratch. Only the root may work in its output.
fn partial(shape: &Shape<'_>, part: Range<usize>) -> Partial {
    let home = if shape.me == shape.root {
        shape.output.part(part.clone())
    } else {
        Span::scratch(0, part.len())
    };
    Partial { me: shape.me, held: shape.input.part(part), home, spare: shape.scratch / 2 }
}

/// Combines the vectors of so many `ranks`, which lie side by side in the scratch from the `first` on, in the pinned order.
pub(super) fn side_by_side(plan: &mut Plan<'_>, ranks: usize, first: Span, result: Span) {
    let share = |rank: usize| Span { start: first.start + rank * first.len, ..first };
    for half in levels(ranks) {
        plan.each((ranks - half).div_ceil(2 * half), &|plan, pair| {
            plan.combine(share((2 * pair + 1) * half), share(2 * pair * half), false);
        });
    }
    plan.copy(share(0), result);
}
