//! Reduce-scatter of a short vector: an allreduce by recursive doubling, in the scratch.
//!
//! As many rounds as that, of pn bytes. Needs 2pn ≤ s.

use crate::collective::allreduce;
use crate::collective::partial::Partial;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let all = Span::scratch(0, shape.input.len);
    allreduce::doubling::double(
        plan,
        shape,
        Partial { me: shape.me, held: shape.input, home: all, spare: all.len },
    );
    plan.copy(all.part(shape.input_blocks.of(shape.me)), shape.output);
}
