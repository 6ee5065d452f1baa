//! Inclusive and exclusive scan.
//!
//! Both send the same messages. Rank r hears the total of one aligned block of lower ranks for each
//! bit of r, the nearest first, and those are the blocks into which the pinned order divides r ranks.
//! So a prefix that starts from the first of them, and not from the rank's own value, is rank r − 1's.

pub(super) mod by_host;
pub(super) mod doubling;
pub(super) mod tree;

use super::schedule::{Algorithm, Plan};
use super::shape::{Shape, Span};

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    choose_for::<true>(shape)
}

pub(super) fn choose_exclusive(shape: &Shape<'_>) -> Algorithm {
    choose_for::<false>(shape)
}

fn choose_for<const INCLUSIVE: bool>(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers {
        tree::plan::<INCLUSIVE>
    } else if shape.spans_hosts() {
        by_host::plan::<INCLUSIVE>
    } else {
        doubling::plan::<INCLUSIVE>
    }
}

/// Whether the aligned block of `half` places below this `place` is the first that it hears of.
fn is_nearest(place: usize, half: usize) -> bool {
    place & (half - 1) == 0
}

/// Where a rank works, for one segment.
struct Work<const INCLUSIVE: bool> {
    /// More and more of the values below it, combined with its own if that is included.
    prefix: Span,
    /// The combined values of the aligned block of ranks that it is in.
    total: Span,
    incoming: Span,
}

impl<const INCLUSIVE: bool> Work<INCLUSIVE> {
    /// Puts the incoming total of some lower ranks in front of the prefix.
    fn extend_prefix(&self, plan: &mut Plan<'_>, is_first: bool) {
        if !INCLUSIVE && is_first {
            plan.copy(self.incoming, self.prefix);
        } else {
            plan.combine(self.incoming, self.prefix, true);
        }
    }
}

fn each_segment<const INCLUSIVE: bool>(
    plan: &mut Plan<'_>,
    shape: &Shape<'_>,
    body: fn(&mut Plan<'_>, &Shape<'_>, &Work<INCLUSIVE>),
) {
    plan.segments(shape.input.len, shape.scratch / 2, &|plan, part| {
        let (input, prefix) = (shape.input.part(part.clone()), shape.output.part(part));
        let [total, incoming] = [0, input.len].map(|start| Span::scratch(start, input.len));
        plan.copy(input, total);
        if INCLUSIVE {
            plan.copy(input, prefix);
        }
        body(plan, shape, &Work { prefix, total, incoming });
    });
}
