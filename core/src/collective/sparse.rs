//! An exchange along any edges: each rank has a list of steps, with at most one send and one receive in each.
//!
//! Four steps run at once, and each block is sent once. It needs no buffering if there is one order of all ranks' steps
//! in which a send and its receive have the same place, such as by the distance that they go round the ring. Then the
//! first step that is not complete is in progress at both of its ends.

use super::schedule::{Plan, WIDTH, receive, send};
use super::shape::Shape;

/// The neighbours are in pairs: to whom a step sends, and from whom it receives.
pub(super) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    plan.segments(shape.neighbours.len() / 2, WIDTH / 2, &|plan, steps| {
        plan.together(steps.flat_map(|step| {
            let (to, from) = (shape.neighbours[2 * step], shape.neighbours[2 * step + 1]);
            let incoming = from.map(|from| receive(from.index(), shape.output_block(step)));
            incoming.into_iter().chain(to.map(|to| send(to.index(), shape.input_block(step))))
        }));
    });
}
