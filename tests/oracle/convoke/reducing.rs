//! Reductions.

use convoke::{Comm, Element, Operation, Operator, Result};

use crate::groups::Slots;
use crate::operands::operands;
use crate::step::Step;

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let (comm, name) = (slots.comm(step.number("on")), step.word("operator")?);
    macro_rules! one_of {
        ($type:ty: $($operator:ident)*) => {
            match name {
                $(stringify!($operator) => reduction::<$type>(step, comm, $operator),)*
                _ => None,
            }
        };
    }
    operands!(step, one_of, compose)
}

/// An element stands for x ↦ ax + b, and the left one is applied first.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [c.wrapping_mul(a), c.wrapping_mul(b).wrapping_add(d)]
}

fn reduction<T: Element>(
    step: &mut Step<'_>,
    comm: &Comm<'_>,
    operator: impl Operator<T>,
) -> Option<Result<()>> {
    step.with_buffers::<T>(|step, input, output| {
        let counts = step.numbers("counts");
        let reduction = match step.call {
            "reduce" => comm.reduce(step.rank("root"), output, operator),
            "reduce_into" => comm.reduce_into(step.rank("root"), input, output, operator),
            "allreduce" => comm.allreduce(output, operator),
            "allreduce_into" => comm.allreduce_into(input, output, operator),
            "scan" => comm.scan(output, operator),
            "scan_into" => comm.scan_into(input, output, operator),
            "exscan" => comm.exscan(output, operator),
            "exscan_into" => comm.exscan_into(input, output, operator),
            "reduce_scatter" => comm.reduce_scatter(input, output, operator),
            "reduce_scatterv" => comm.reduce_scatterv(input, &counts, output, operator),
            _ => return None,
        };
        Some(reduction.wait())
    })
}
