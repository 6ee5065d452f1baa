//! Binomial broadcast: whoever has the data sends it on, to the largest subtree first.
//!
//! ⌈log₂ p⌉ rounds of n bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    for edge in edges(shape, shape.root).rev() {
        if edge.to_parent {
            plan.receive(edge.peer, shape.output)
        } else {
            plan.send(edge.peer, shape.output)
        }
    }
}
