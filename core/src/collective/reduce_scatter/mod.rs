//! Reduce-scatter.

pub(super) mod block_by_block;
pub(super) mod by_host;
pub(super) mod doubling;
pub(super) mod pairwise;

use super::schedule::Algorithm;
use super::shape::Shape;

/// For the whole vector, and for each block where that is more.
const SHORT: usize = 4 << 10;
const SHORT_BLOCK: usize = 256;
/// The pairwise exchange cuts the scratch in p; pieces shorter than this are not worth sending.
const LEAST_PIECE: usize = 4 << 10;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    let worthwhile = shape.input_blocks.longest().min(LEAST_PIECE / shape.width).max(1);
    if shape.few_peers {
        block_by_block::plan
    } else if shape.is_short(shape.input.len, SHORT.max(SHORT_BLOCK.saturating_mul(shape.size))) {
        doubling::plan
    } else if shape.spans_hosts() {
        if by_host::segment(shape) >= worthwhile { by_host::plan } else { block_by_block::plan }
    } else if shape.scratch / shape.size >= worthwhile {
        pairwise::plan
    } else {
        block_by_block::plan
    }
}
