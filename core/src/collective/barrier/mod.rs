//! Barrier.

pub(super) mod by_host;
pub(super) mod dissemination;
pub(super) mod tree;

use super::schedule::Algorithm;
use super::shape::Shape;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.spans_hosts() {
        by_host::plan
    } else if shape.suits_star(0) {
        super::allgather::star::plan
    } else if shape.few_peers {
        tree::plan
    } else {
        dissemination::plan
    }
}
