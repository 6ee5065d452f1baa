//! Barrier on h hosts: up a tree on each, a dissemination among their leaders, and down again.
//!
//! ⌈log₂ h⌉ rounds cross the network, with one message from each host.

use crate::collective::hosts::{between, within};
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    within(plan, shape, |_| super::tree::fan_in);
    between(plan, shape, |_| super::dissemination::plan);
}
