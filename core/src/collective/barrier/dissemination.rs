//! Dissemination barrier: signal the rank 1, 2, 4, … ahead, and hear from the one as far behind.
//!
//! ⌈log₂ p⌉ rounds.

use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::levels;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    for distance in levels(shape.size) {
        plan.exchange(shape.after(distance), Span::EMPTY, shape.before(distance), Span::EMPTY);
    }
}
