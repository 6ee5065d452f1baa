//! Bruck's alltoall: a block that must go d ranks ahead makes one hop for each bit set in d.
//!
//! ⌈log₂ p⌉ rounds of up to pn/2 bytes. Needs equal blocks, and 2pn ≤ s.

use core::ops::Range;

use crate::collective::schedule::Plan;
use crate::collective::shape::{Shape, Span};
use crate::collective::tree::levels;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let (size, blocks) = (shape.size, shape.input_blocks);
    let scratch = |range: Range<usize>| Span::scratch(0, shape.scratch).part(blocks.of_all(range));

    // Block d of the scratch is the one that must go d ranks ahead.
    plan.copy(shape.input.part(blocks.of_all(shape.me..size)), scratch(0..size - shape.me));
    plan.copy(shape.input.part(blocks.of_all(0..shape.me)), scratch(size - shape.me..size));

    for bit in levels(size) {
        // The blocks with this bit set lie in runs of `bit`, and are packed into one message.
        let runs = (size - bit).div_ceil(2 * bit);
        let run = |index: usize| (2 * index + 1) * bit..size.min((2 * index + 2) * bit);
        let packed = |start: usize, index: usize| {
            scratch(start + index * bit..start + index * bit + run(index).len())
        };
        let len = (runs - 1) * bit + run(runs - 1).len();
        let (outgoing, incoming) = (size, size + len);

        plan.each(runs, &|plan, index| plan.copy(scratch(run(index)), packed(outgoing, index)));
        plan.exchange(
            shape.after(bit),
            scratch(outgoing..outgoing + len),
            shape.before(bit),
            scratch(incoming..incoming + len),
        );
        plan.each(runs, &|plan, index| plan.copy(packed(incoming, index), scratch(run(index))));
    }

    plan.each(size, &|plan, d| plan.copy(scratch(d..d + 1), shape.output_block(shape.before(d))));
}
