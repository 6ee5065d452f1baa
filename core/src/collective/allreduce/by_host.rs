//! Allreduce on h hosts: a reduce on each, an allreduce among their leaders, and a broadcast on each.
//!
//! What crosses the network is an allreduce of h ranks. Needs an operator for which the order does not
//! matter, or hosts that make this the pinned order.

use crate::collective::hosts::{between, within};
use crate::collective::reduce;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    within(plan, shape, reduce::choose);
    between(plan, &Shape { input: shape.output, ..*shape }, super::choose);
}
