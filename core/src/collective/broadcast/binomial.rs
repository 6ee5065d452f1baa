//! Binomial broadcast: whoever has the data sends it on, to the largest subtree first.
//!
//! ⌈log₂ p⌉ rounds of n bytes. For few peers it goes outwards from the root along the edges of the job's
//! tree, in at most twice as many.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::{downstream, upstream};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let upstream = upstream(shape);
    if let Some(peer) = upstream {
        plan.receive(peer, shape.output);
    }
    for peer in downstream(shape, upstream) {
        plan.send(peer, shape.output);
    }
}
