//! Broadcast.

pub(super) mod binomial;
pub(super) mod linear;
pub(super) mod once;
pub(super) mod scatter_allgather;

use super::schedule::Algorithm;
use super::shape::Shape;
use crate::vocabulary::linking::{LONG_BROADCASTS, MULTICAST};

const SHORT: usize = 256 << 10;
/// Among ranks that take turns at sockets, the root sends up to this many bytes to each itself.
const LINEAR: usize = 16 << 10;
/// Up to this many bytes, the tree is done before a broadcast that is sent once has been set up.
const TINY: usize = 4 << 10;

/// For a broadcast of so many `bytes`, which the compiler often knows.
#[inline(always)]
pub(super) fn choose(bytes: usize) -> fn(&Shape<'_>) -> Algorithm {
    if bytes > TINY {
        LONG_BROADCASTS.link();
    }
    once_or_by_messages
}

fn once_or_by_messages(shape: &Shape<'_>) -> Algorithm {
    if MULTICAST.is_linked()
        && LONG_BROADCASTS.is_linked()
        && shape.has_multicast
        && shape.size > 2
        && shape.output.len > TINY / shape.width
    {
        |plan, shape| {
            plan.multicast();
            by_messages(shape)(plan, shape);
        }
    } else {
        by_messages(shape)
    }
}

fn by_messages(shape: &Shape<'_>) -> Algorithm {
    let is_small = if shape.spans_hosts() { shape.hosts().count() <= 4 } else { !shape.exceeds(4) };
    if shape.takes_turns_at_sockets() && shape.output.len > LINEAR / shape.width {
        binomial::plan
    } else if shape.is_oversubscribed() {
        linear::plan
    } else if !shape.suits_pieces()
        || shape.few_peers
        || is_small
        || shape.is_short(shape.output.len, SHORT)
    {
        binomial::plan
    } else {
        scatter_allgather::plan
    }
}
