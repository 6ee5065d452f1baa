//! Pairwise alltoall: in step k, send to the rank k ahead and receive from the one k behind.
//! Four steps run at once, unless that would only fill the caches with what waits in sockets.
//!
//! p − 1 messages from each rank; each block is sent once.

use crate::collective::schedule::{Plan, WIDTH, receive, send};
use crate::collective::shape::{Shape, Span};

/// The exchanges that can run at once.
pub(crate) const STEPS: usize = WIDTH / 2;
/// For the blocks that a rank receives, on average.
const LONG: usize = 32 << 10;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    exchange(plan, shape, &|to| shape.input_block(to));
}

/// `block` gives what goes to a rank.
#[inline]
pub(crate) fn exchange(plan: &mut Plan<'_>, shape: &Shape<'_>, block: &impl Fn(usize) -> Span) {
    let is_bulky =
        shape.takes_turns_at_sockets() && shape.output.len * shape.width >= LONG * shape.size;
    plan.segments(shape.size - 1, if is_bulky { 1 } else { STEPS }, &|plan, steps| {
        plan.together(steps.flat_map(|step| {
            let (to, from) = (shape.after(step + 1), shape.before(step + 1));
            [receive(from, shape.output_block(from)), send(to, block(to))]
        }));
    });
    plan.copy(block(shape.me), shape.output_block(shape.me));
}
