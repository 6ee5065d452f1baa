//! Barrier for few peers: up the job's tree, and down again.
//!
//! 2⌈log₂ p⌉ rounds.

use crate::collective::broadcast;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::edges;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    fan_in(plan, shape);
    broadcast::binomial::plan(plan, &shape.with_first_as_root());
}

pub(super) fn fan_in(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    for edge in edges(shape, 0) {
        if edge.to_parent {
            plan.send(edge.peer, Span::EMPTY)
        } else {
            plan.receive(edge.peer, Span::EMPTY)
        }
    }
}
