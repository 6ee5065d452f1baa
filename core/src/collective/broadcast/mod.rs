//! Broadcast.

pub(super) mod binomial;
pub(super) mod scatter_allgather;
pub(super) mod tree;

use super::schedule::Algorithm;
use super::shape::Shape;

const SHORT: usize = 256 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers {
        tree::plan
    } else if !shape.exceeds(4) || shape.is_short(shape.output.len, SHORT) {
        binomial::plan
    } else {
        scatter_allgather::plan
    }
}
