//! Gather.

pub(super) mod binomial;
pub(super) mod linear;
pub(super) mod routed;

use super::schedule::Algorithm;
use super::shape::Shape;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.suits_tree(shape.output_blocks) { binomial::plan } else { choose_uneven(shape) }
}

/// Only the root knows the counts.
pub(super) fn choose_uneven(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers { routed::plan } else { linear::plan }
}
