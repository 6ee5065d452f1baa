//! All to all.

pub(super) mod bruck;
pub(super) mod pairwise;
pub(super) mod routed;
pub(super) mod star;
pub(super) mod swap;

use super::schedule::Algorithm;
use super::shape::Shape;

/// For one block.
const SHORT: usize = 256;

fn suits_bruck(shape: &Shape<'_>) -> bool {
    let short = shape.is_short(shape.output.len, SHORT.saturating_mul(shape.size));
    short && shape.exceeds(8) && !shape.few_peers
}

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.suits_star(shape.input.len.saturating_mul(shape.size)) {
        star::plan
    } else if suits_bruck(shape) {
        bruck::plan
    } else {
        choose_uneven(shape)
    }
}

pub(super) fn choose_uneven(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers { routed::plan } else { pairwise::plan }
}

pub(super) fn choose_in_place(shape: &Shape<'_>) -> Algorithm {
    match shape.few_peers {
        true => swap::plan_routed,
        false if suits_bruck(shape) => bruck::plan,
        false => swap::plan,
    }
}
