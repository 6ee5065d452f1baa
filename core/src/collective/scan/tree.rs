//! Scan for few peers: as two blocks merge in the job's tree, the lower one's total is broadcast
//! through the upper one.
//!
//! At most ⌈log₂ p⌉² rounds of n bytes, in segments of s/2.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::{edges, levels};

pub(crate) fn plan<const INCLUSIVE: bool>(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    super::each_segment::<INCLUSIVE>(plan, shape, |plan, shape, work| {
        let me = shape.me;
        for half in levels(shape.size) {
            let lower = me & !(2 * half - 1);
            let upper = lower + half;
            if me == lower && upper < shape.size {
                plan.exchange(upper, work.total, upper, work.incoming);
                plan.combine(work.incoming, work.total, false);
            } else if me >= upper {
                for edge in edges(shape, 0).rev() {
                    match edge.to_parent {
                        true if me == upper => {
                            plan.exchange(lower, work.total, lower, work.incoming)
                        }
                        true => plan.receive(edge.peer, work.incoming),
                        false => plan.send(edge.peer, work.incoming),
                    }
                }
                work.extend_prefix(plan, super::is_nearest(me, half));
            }
        }
    });
}
