//! Inclusive scan.

pub(super) mod doubling;
pub(super) mod tree;

use super::schedule::{Algorithm, Plan};
use super::shape::{Shape, Span};

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers { tree::plan } else { doubling::plan }
}

/// Where a rank works, for one segment.
struct Work {
    /// Its own value, combined with more and more of those below it.
    prefix: Span,
    /// The combined values of the aligned block of ranks that it is in.
    total: Span,
    incoming: Span,
}

fn each_segment(
    plan: &mut Plan<'_>,
    shape: &Shape<'_>,
    body: fn(&mut Plan<'_>, &Shape<'_>, &Work),
) {
    plan.segments(shape.input.len, shape.scratch / 2, &|plan, part| {
        let (input, prefix) = (shape.input.part(part.clone()), shape.output.part(part));
        let [total, incoming] = [0, input.len].map(|start| Span::scratch(start, input.len));
        plan.copy(input, total);
        plan.copy(input, prefix);
        body(plan, shape, &Work { prefix, total, incoming });
    });
}
