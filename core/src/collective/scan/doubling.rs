//! Scan by recursive doubling: ranks 1, 2, 4, … apart exchange their blocks' totals, and the
//! higher one adds the lower block to its prefix.
//!
//! ⌈log₂ p⌉ rounds of n bytes, in segments of s/2. A block with missing ranks may get a wrong
//! total, but it is never the lower of two, so no prefix takes that in.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan<const INCLUSIVE: bool>(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    super::each_segment::<INCLUSIVE>(plan, shape, |plan, shape, work| {
        for peer in levels(shape.size).map(|half| shape.me ^ half).filter(|&peer| peer < shape.size)
        {
            plan.exchange(peer, work.total, peer, work.incoming);
            if peer < shape.me {
                work.extend_prefix(plan, shape.me, shape.me - peer);
            }
            plan.combine(work.incoming, work.total, peer < shape.me);
        }
    });
}
