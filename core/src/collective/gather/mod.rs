//! Gather.

pub(super) mod binomial;
pub(super) mod linear;
pub(super) mod routed;

use super::schedule::Algorithm;
use super::shape::Shape;

const SHORT: usize = 32 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    let total = shape.output_blocks.longest().saturating_mul(shape.size);
    if !shape.few_peers && (shape.exceeds(4) || shape.spans_hosts()) && shape.is_short(total, SHORT)
    {
        binomial::plan
    } else {
        choose_uneven(shape)
    }
}

/// Only the root knows the counts.
pub(super) fn choose_uneven(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers { routed::plan } else { linear::plan }
}
