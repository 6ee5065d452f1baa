//! Allreduce.

pub(super) mod by_host;
pub(super) mod doubling;
pub(super) mod rabenseifner;
pub(super) mod star;
pub(super) mod tree;

use super::schedule::Algorithm;
use super::shape::Shape;

const SHORT: usize = 64 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.spans_hosts() {
        by_host::plan
    } else if shape.suits_star(shape.input.len.saturating_mul(shape.size)) {
        star::plan
    } else if shape.few_peers || shape.is_oversubscribed() && shape.is_short(shape.input.len, SHORT)
    {
        tree::plan
    } else if shape.is_short(shape.input.len, SHORT) {
        doubling::plan
    } else if shape.suits_pieces() {
        rabenseifner::plan
    } else {
        tree::plan
    }
}
