//! Allgather.

pub(super) mod bruck;
pub(super) mod by_host;
pub(super) mod pairwise;
pub(super) mod ring;
pub(super) mod star;
pub(super) mod tree;

use super::schedule::Algorithm;
use super::shape::Shape;

const SHORT: usize = 256 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.suits_star(shape.output.len) {
        star::plan
    } else if shape.is_oversubscribed() {
        if shape.shares_memory { pairwise::plan } else { ring::plan }
    } else if shape.few_peers {
        tree::plan
    } else if shape.is_short(shape.output.len, SHORT) {
        if shape.spans_hosts() { by_host::plan } else { bruck::plan }
    } else {
        ring::plan
    }
}

/// Whether what [`choose`] picks sends several blocks as one message, so that they must lie in rank
/// order with no gaps. All but the pairwise exchange and the ring do.
pub(super) fn joins_blocks(shape: &Shape<'_>) -> bool {
    let len = shape.output.len;
    shape.suits_star(len)
        || !shape.is_oversubscribed() && (shape.few_peers || shape.is_short(len, SHORT))
}
