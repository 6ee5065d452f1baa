//! Scan by recursive doubling: ranks 1, 2, 4, … apart exchange their blocks' totals, and the
//! higher one adds the lower block to its prefix.
//!
//! ⌈log₂ p⌉ rounds of n bytes, in segments of s/2. A block with missing ranks may get a wrong
//! total, but it is never the lower of two, so no prefix takes that in.

use super::{Work, is_nearest};
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan<const INCLUSIVE: bool>(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    super::each_segment::<INCLUSIVE>(plan, shape, |plan, shape, work| {
        double(plan, shape.me, shape.size, work)
    });
}

/// Leaves the total of all with the first of them.
pub(super) fn double<const INCLUSIVE: bool>(
    plan: &mut Plan<'_>,
    me: usize,
    size: usize,
    work: &Work<INCLUSIVE>,
) {
    for peer in levels(size).map(|half| me ^ half).filter(|&peer| peer < size) {
        plan.exchange(peer, work.total, peer, work.incoming);
        if peer < me {
            work.extend_prefix(plan, is_nearest(me, me - peer));
        }
        plan.combine(work.incoming, work.total, peer < me);
    }
}
