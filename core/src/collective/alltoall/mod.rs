//! All to all.

pub(super) mod bruck;
pub(super) mod by_host;
pub(super) mod pairwise;
pub(super) mod routed;
pub(super) mod star;
pub(super) mod swap;

use super::schedule::Algorithm;
use super::shape::Shape;

/// For one block.
const SHORT: usize = 256;

/// For one block, beyond which it does not pay to join it with others.
const JOINED: usize = 4 << 10;

/// Where a host's blocks together are short too, Bruck's has far fewer messages.
fn suits_hosts(shape: &Shape<'_>) -> bool {
    let (hosts, bytes) = (shape.hosts().count(), shape.output.len * shape.width);
    shape.spans_hosts()
        && shape.is_short(shape.output.len.saturating_mul(2), JOINED.saturating_mul(2 * shape.size))
        && (hosts <= 8 || bytes > SHORT * hosts)
}

fn suits_bruck(shape: &Shape<'_>) -> bool {
    let short = shape.is_short(shape.output.len, SHORT.saturating_mul(shape.size));
    short && shape.exceeds(8) && !shape.few_peers
}

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.suits_star(shape.input.len.saturating_mul(shape.size)) {
        star::plan
    } else if suits_hosts(shape) {
        by_host::plan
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
        false if suits_hosts(shape) => by_host::plan,
        false if suits_bruck(shape) => bruck::plan,
        false => swap::plan,
    }
}
