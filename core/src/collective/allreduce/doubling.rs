//! Recursive doubling: ranks 1, 2, 4, … apart exchange what they have, and both combine it.
//!
//! ⌈log₂ p⌉ rounds of n bytes if p is a power of two, and fewer than twice as many otherwise.
//! Needs n ≤ s.
//!
//! The textbook first folds the surplus ranks into a power of two, which changes the order of
//! combination. Here a rank without a partner is instead sent the result by one that had.

use crate::collective::partial::Partial;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let partial = Partial { me: shape.me, held: shape.input, home: shape.output, spare: 0 };
    double(plan, shape, partial);
}

/// Leaves the result in `partial.home`.
pub(crate) fn double(plan: &mut Plan<'_>, shape: &Shape<'_>, mut partial: Partial) {
    let me = shape.me;
    for half in levels(shape.size) {
        let (offset, upper_start) = (me % half, me & !(half - 1) | half);
        let paired = shape.size.saturating_sub(upper_start).min(half);
        if offset < paired {
            partial.absorb(plan, me ^ half, partial.all(), Some(partial.all()));
        }
        let mut have = paired;
        while me < upper_start && 0 < have && have < half {
            if offset < have && offset + have < half {
                plan.send(me + have, partial.home);
            } else if have <= offset && offset < 2 * have {
                plan.receive(me - have, partial.home);
                partial.held = partial.home;
            }
            have *= 2;
        }
    }
    plan.copy(partial.held, partial.home);
}
