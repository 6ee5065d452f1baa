//! Linear broadcast: the root sends the data straight to each rank, 8 at a time.
//!
//! p − 1 messages of n bytes. Where ranks take turns on the cores, none waits for a third to get its turn.

use crate::collective::schedule::{Plan, WIDTH, send};
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    if shape.me != shape.root {
        return plan.receive(shape.root, shape.output);
    }
    plan.segments(shape.size - 1, WIDTH, &|plan, steps| {
        plan.together(steps.map(|step| send(shape.after(step + 1), shape.output)));
    });
}
