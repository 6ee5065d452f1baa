//! Which operators each element type takes.

/// Expands `$with!(TYPE: OPERATOR...)` for the step's element type. No built-in operator takes an
/// affine map, so the caller names any of its own.
macro_rules! operands {
    ($step:ident, $with:ident $(, $affine:ident)?) => {{
        use convoke::{
            BitAnd, BitOr, BitXor, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min,
            MinLoc, Product, Sum,
        };
        match $step.word("type")? {
            "u8" => operands!(@integer $with u8),
            "u16" => operands!(@integer $with u16),
            "u32" => operands!(@integer $with u32),
            "u64" => operands!(@integer $with u64),
            "i8" => operands!(@integer $with i8),
            "i16" => operands!(@integer $with i16),
            "i32" => operands!(@integer $with i32),
            "i64" => operands!(@integer $with i64),
            "f32" => $with!(f32: Sum Product Min Max),
            "f64" => $with!(f64: Sum Product Min Max),
            "located_i32" => $with!(Located<i32>: MinLoc MaxLoc),
            "located_f32" => $with!(Located<f32>: MinLoc MaxLoc),
            "located_f64" => $with!(Located<f64>: MinLoc MaxLoc),
            "affine" => $with!([u32; 2]: $($affine)?),
            _ => None,
        }
    }};
    (@integer $with:ident $type:ty) => {
        $with!($type: Sum Product Min Max LogicalAnd LogicalOr LogicalXor BitAnd BitOr BitXor)
    };
}

pub(crate) use operands;
