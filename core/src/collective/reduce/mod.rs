//! Reduce.

pub(super) mod binomial;
pub(super) mod rabenseifner;
pub(super) mod tree;

use core::ops::Range;

use super::schedule::{Algorithm, Partial};
use super::shape::{Shape, Span};

const SHORT: usize = 64 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers {
        tree::plan
    } else if !shape.exceeds(3) || shape.spans_hosts() || shape.is_short(shape.input.len, SHORT) {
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
