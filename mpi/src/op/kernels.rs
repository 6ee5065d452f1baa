//! The predefined operators on each type. Where Rust has the type they are the core's, and so give a Rust rank's bits.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned, try_cast_slice, try_cast_slice_mut};
use convoke::*;
use half::{bf16, f16};

use super::LongDouble;
use crate::abi::*;
use crate::datatype::predefined::{Form, form};
use crate::datatype::signature::{Basic, Scalar};

/// `(from, into, from_is_left)`, on packed elements.
pub(crate) type Kernel = fn(&[u8], &mut [u8], bool);

fn each<T: Pod>(from: &[u8], into: &mut [u8], from_is_left: bool, combine: impl Fn(T, T) -> T) {
    for (from, into) in from.chunks_exact(size_of::<T>()).zip(into.chunks_exact_mut(size_of::<T>()))
    {
        let (theirs, own) = (pod_read_unaligned(from), pod_read_unaligned(into));
        into.copy_from_slice(bytes_of(&if from_is_left {
            combine(theirs, own)
        } else {
            combine(own, theirs)
        }));
    }
}

#[inline]
fn by<T: Element>(operator: impl Operator<T>, from: &[u8], into: &mut [u8], from_is_left: bool) {
    match (try_cast_slice(from), try_cast_slice_mut(into)) {
        (Ok(from), Ok(into)) => operator.combine_all(from, into, from_is_left),
        _ => each(from, into, from_is_left, |left, right| operator.combine(left, right)),
    }
}

/// The kernel of `$op`, if that is one of these.
macro_rules! choose {
    ($op:expr, $type:ty: $($name:ident $operator:ident)*) => {
        match $op {
            $($name => Some((|from, into, is_left| by::<$type>($operator, from, into, is_left)) as Kernel),)*
            _ => None,
        }
    };
}

macro_rules! integer {
    ($op:expr, $type:ty) => {
        choose!($op, $type: SUM Sum PROD Product MIN Min MAX Max BAND BitAnd BOR BitOr BXOR BitXor
            LAND LogicalAnd LOR LogicalOr LXOR LogicalXor)
    };
}

trait Real: Pod + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

/// The left one unless the right is better, or no number.
fn pick<T: PartialOrd>(left: T, right: T, is_better: fn(&T, &T) -> bool) -> T {
    if is_better(&right, &left) || right.partial_cmp(&right).is_none() { right } else { left }
}

fn real<T: Real>(op: Handle) -> Option<Kernel> {
    Some(match op {
        SUM => |from, into, is_left| each(from, into, is_left, T::add),
        PROD => |from, into, is_left| each(from, into, is_left, T::mul),
        MIN => |from, into, is_left| each(from, into, is_left, |a, b| pick(a, b, T::lt)),
        MAX => |from, into, is_left| each(from, into, is_left, |a, b| pick(a, b, T::gt)),
        _ => return None,
    })
}

fn complex_product<T: Real>(from: &[u8], into: &mut [u8], from_is_left: bool) {
    each(from, into, from_is_left, |[a, b]: [T; 2], [c, d]| [a * c - b * d, a * d + b * c]);
}

fn scalar(op: Handle, scalar: Scalar) -> Option<Kernel> {
    match scalar {
        Scalar::U8 => integer!(op, u8),
        Scalar::U16 => integer!(op, u16),
        Scalar::U32 => integer!(op, u32),
        Scalar::U64 => integer!(op, u64),
        Scalar::I8 => integer!(op, i8),
        Scalar::I16 => integer!(op, i16),
        Scalar::I32 => integer!(op, i32),
        Scalar::I64 => integer!(op, i64),
        Scalar::I128 => integer!(op, i128),
        Scalar::Bool => choose!(op, u8: LAND LogicalAnd LOR LogicalOr LXOR LogicalXor),
        Scalar::F32 => choose!(op, f32: SUM Sum PROD Product MIN Min MAX Max),
        Scalar::F64 => choose!(op, f64: SUM Sum PROD Product MIN Min MAX Max),
        Scalar::F16 => real::<f16>(op),
        Scalar::BFloat16 => real::<bf16>(op),
        Scalar::LongDouble => real::<LongDouble>(op),
        Scalar::U128 | Scalar::F128 => None,
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Pair<V, I>(V, I);

fn located<V: Pod + PartialOrd, I: Pod + PartialOrd>(op: Handle) -> Option<Kernel> {
    fn best<V: Pod + PartialOrd, I: Pod + PartialOrd>(
        Pair(a, i): Pair<V, I>,
        Pair(b, j): Pair<V, I>,
        is_better: fn(&V, &V) -> bool,
    ) -> Pair<V, I> {
        if is_better(&b, &a) || a == b && j < i { Pair(b, j) } else { Pair(a, i) }
    }
    Some(match op {
        MINLOC => |from, into, is_left| each(from, into, is_left, |a, b| best::<V, I>(a, b, V::lt)),
        MAXLOC => |from, into, is_left| each(from, into, is_left, |a, b| best::<V, I>(a, b, V::gt)),
        _ => return None,
    })
}

/// The same by the core's rules for signed zeros and for what is no number. Its indices have no sign.
fn located_by_core<V: Element>(op: Handle) -> Option<Kernel>
where
    Located<V>: Element,
    MinLoc: Operator<Located<V>>,
    MaxLoc: Operator<Located<V>>,
{
    fn best<V: Element>(
        operator: impl Operator<Located<V>>,
        a: Located<V>,
        b: Located<V>,
    ) -> Located<V>
    where
        Located<V>: Element,
    {
        let flip = |it: Located<V>| Located::new(it.value(), it.index() ^ 1 << 31);
        flip(operator.combine(flip(a), flip(b)))
    }
    Some(match op {
        MINLOC => |from, into, is_left| each(from, into, is_left, |a, b| best::<V>(MinLoc, a, b)),
        MAXLOC => |from, into, is_left| each(from, into, is_left, |a, b| best::<V>(MaxLoc, a, b)),
        _ => return None,
    })
}

/// The kernel of a predefined operator on a named datatype, unless that does not take it.
#[inline]
pub(crate) fn find(op: Handle, datatype: Handle) -> Option<Kernel> {
    match (form(datatype)?, op) {
        (Form::Basic(Basic { scalar: own, scalars: 1, .. }), _)
        | (Form::Basic(Basic { scalar: own, .. }), SUM) => scalar(op, own),
        (Form::Basic(basic), PROD) => match basic.scalar {
            Scalar::F16 => Some(complex_product::<f16>),
            Scalar::F32 => Some(complex_product::<f32>),
            Scalar::F64 => Some(complex_product::<f64>),
            Scalar::LongDouble => Some(complex_product::<LongDouble>),
            _ => None,
        },
        _ => match datatype {
            SHORT_INT => located_by_core::<i16>(op),
            _2INT | _2INTEGER => located_by_core::<i32>(op),
            LONG_INT => located_by_core::<i64>(op),
            FLOAT_INT => located_by_core::<f32>(op),
            DOUBLE_INT => located_by_core::<f64>(op),
            LONG_DOUBLE_INT => located::<LongDouble, i32>(op),
            _2REAL => located::<f32, f32>(op),
            _2DOUBLE_PRECISION => located::<f64, f64>(op),
            _ => None,
        },
    }
}
