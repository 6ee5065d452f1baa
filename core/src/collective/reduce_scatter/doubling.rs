//! Reduce-scatter of a short vector: an allreduce by recursive doubling, in the scratch. Where it spans hosts, only their
//! leaders double, after a binomial reduce on each and before a broadcast.
//!
//! As many rounds as that, of pn bytes. Needs 2pn ≤ s.

use crate::collective::hosts::{between, within};
use crate::collective::partial::Partial;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::{allreduce, reduce};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let output = Span::scratch(0, shape.input.len);
    let whole = &Shape { output, ..*shape };
    if shape.spans_hosts() {
        within(plan, whole, |_| fan_in);
        between(plan, &Shape { input: output, ..*whole }, |_| double);
    } else {
        double(plan, whole);
    }
    plan.copy(output.part(shape.input_blocks.of(shape.me)), shape.output);
}

/// The output is the start of the scratch.
fn partial(shape: &Shape<'_>) -> Partial {
    Partial { me: shape.me, held: shape.input, home: shape.output, spare: shape.output.len }
}

fn double(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    allreduce::doubling::double(plan, shape, partial(shape));
}

fn fan_in(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let mut partial = partial(shape);
    reduce::binomial::fan_in(plan, shape, 0, &mut partial);
    if shape.me == 0 {
        plan.copy(partial.held, partial.home);
    }
}
