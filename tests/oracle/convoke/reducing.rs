//! Reductions.

use convoke::{
    BitAnd, BitOr, BitXor, Comm, Element, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc,
    Min, MinLoc, Operation, Operator, Product, Result, Sum,
};

use crate::groups::Slots;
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
    macro_rules! integer {
        ($type:ty) => {
            one_of!($type: Sum Product Min Max LogicalAnd LogicalOr LogicalXor BitAnd BitOr BitXor)
        };
    }
    match step.word("type")? {
        "u8" => integer!(u8),
        "u16" => integer!(u16),
        "u32" => integer!(u32),
        "u64" => integer!(u64),
        "i8" => integer!(i8),
        "i16" => integer!(i16),
        "i32" => integer!(i32),
        "i64" => integer!(i64),
        "f32" => one_of!(f32: Sum Product Min Max),
        "f64" => one_of!(f64: Sum Product Min Max),
        "located_i32" => one_of!(Located<i32>: MinLoc MaxLoc),
        "located_f32" => one_of!(Located<f32>: MinLoc MaxLoc),
        "located_f64" => one_of!(Located<f64>: MinLoc MaxLoc),
        "affine" => one_of!([u32; 2]: compose),
        _ => None,
    }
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
            "reduce_scatter" => comm.reduce_scatter(input, output, operator),
            "reduce_scatterv" => comm.reduce_scatterv(input, &counts, output, operator),
            _ => return None,
        };
        Some(reduction.wait())
    })
}
