//! The named datatypes.

use std::sync::{Arc, LazyLock, Mutex};

use super::signature::Basic;
use super::signature::Scalar::{self, *};
use super::{Contents, Datatype, Shape};
use crate::abi::{self, *};
use crate::argument::{Out, Width};
use crate::attribute::Name;
use crate::error::{Error, Result};
use crate::handle::Object;
use crate::sync::lock;

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Basic(Basic),
    /// A value and an index.
    Pair(Handle, Handle),
    /// Of the lower bound, and of the upper.
    #[cfg_attr(feature = "standard-abi", allow(dead_code, reason = "that has none"))]
    Marker([bool; 2]),
}

const fn basic(scalar: Scalar, scalars: usize, external: usize) -> Form {
    Form::Basic(Basic { scalar, scalars, external, is_untyped: false })
}

const fn real(scalar: Scalar) -> Form {
    basic(scalar, 1, scalar.size())
}

const fn complex(scalar: Scalar) -> Form {
    basic(scalar, 2, scalar.size())
}

const UNTYPED: Form = Form::Basic(Basic { scalar: U8, scalars: 1, external: 1, is_untyped: true });

macro_rules! named {
    ($($(#[$only:meta])? [$($name:ident)*] $form:expr;)*) => {
        fn named() -> Vec<(Handle, &'static str, Form)> {
            let mut all = Vec::new();
            $($(#[$only])? all.extend([$((abi::$name, stringify!($name), $form)),*]);)*
            all
        }
    };
}

named! {
    [BYTE PACKED] UNTYPED;
    [UNSIGNED_CHAR UINT8_T] real(U8);
    [UNSIGNED_SHORT UINT16_T] real(U16);
    [UNSIGNED UINT32_T] real(U32);
    [UNSIGNED_LONG_LONG UINT64_T] real(U64);
    [UNSIGNED_LONG] basic(U64, 1, 4);
    [CHAR SIGNED_CHAR INT8_T CHARACTER INTEGER1 LOGICAL1] real(I8);
    [SHORT INT16_T INTEGER2 LOGICAL2] real(I16);
    [INT INT32_T INTEGER INTEGER4 LOGICAL LOGICAL4] real(I32);
    [WCHAR] basic(I32, 1, 2);
    [LONG_LONG_INT INT64_T AINT COUNT OFFSET INTEGER8 LOGICAL8] real(I64);
    [LONG] basic(I64, 1, 4);
    [INTEGER16 LOGICAL16] real(I128);
    [C_BOOL CXX_BOOL] real(Bool);
    [REAL2] real(F16);
    [FLOAT REAL REAL4] real(F32);
    [DOUBLE DOUBLE_PRECISION REAL8] real(F64);
    [LONG_DOUBLE] real(LongDouble);
    [REAL16] real(F128);
    [COMPLEX4] complex(F16);
    [C_FLOAT_COMPLEX CXX_FLOAT_COMPLEX COMPLEX COMPLEX8] complex(F32);
    [C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX DOUBLE_COMPLEX COMPLEX16] complex(F64);
    [C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX] complex(LongDouble);
    [COMPLEX32] complex(F128);
    [SHORT_INT] Form::Pair(SHORT, INT);
    [_2INT] Form::Pair(INT, INT);
    [LONG_INT] Form::Pair(LONG, INT);
    [FLOAT_INT] Form::Pair(FLOAT, INT);
    [DOUBLE_INT] Form::Pair(DOUBLE, INT);
    [LONG_DOUBLE_INT] Form::Pair(LONG_DOUBLE, INT);
    [_2INTEGER] Form::Pair(INTEGER, INTEGER);
    [_2REAL] Form::Pair(REAL, REAL);
    [_2DOUBLE_PRECISION] Form::Pair(DOUBLE_PRECISION, DOUBLE_PRECISION);
    #[cfg(not(feature = "standard-abi"))] [MPIX_C_FLOAT16] real(F16);
    #[cfg(not(feature = "standard-abi"))] [MPIX_BFLOAT16] real(BFloat16);
    #[cfg(not(feature = "standard-abi"))] [LB] Form::Marker([true, false]);
    #[cfg(not(feature = "standard-abi"))] [UB] Form::Marker([false, true]);
}

type Named = Vec<Option<(Datatype, Form)>>;

/// In either interface, that tells the named ones apart.
#[inline(always)]
pub(crate) fn place(handle: Handle) -> usize {
    (handle.bits() & 0xff | handle.bits() >> 31 << 7) as usize
}

static NAMED: LazyLock<Named> = LazyLock::new(|| {
    let mut all: Named = std::iter::repeat_with(|| None).take(256).collect();
    for (handle, name, form) in named() {
        let mut shape = shape(form, &all).ok().expect("none is large");
        shape.base = Some(handle);
        let name = if name.starts_with("MPIX") {
            name.into()
        } else {
            format!("MPI_{}", name.trim_start_matches('_'))
        };
        let (is_committed, permanent, name) = (true.into(), Some(handle), Name::new(&name));
        all[place(handle)] =
            Some((Datatype { is_committed, permanent, name, ..Datatype::new(shape, None) }, form));
    }
    all
});

fn shape(form: Form, named: &Named) -> Result<Shape> {
    match form {
        Form::Basic(basic) => Ok(Shape::basic(basic)),
        Form::Marker(marks) => Shape::marker(marks),
        Form::Pair(value, index) => {
            let [value, index] = [value, index]
                .map(|it| &named[place(it)].as_ref().expect("it is listed earlier").0.shape);
            Shape::joined([(0, 1, value), (value.size().max(index.size()) as i128, 1, index)])?
                .padded()
        }
    }
}

#[inline(always)]
fn entry(handle: Handle) -> Option<&'static (Datatype, Form)> {
    NAMED[place(handle)].as_ref().filter(|(own, _)| own.permanent == Some(handle))
}

#[inline(always)]
pub(super) fn find(handle: Handle) -> Option<&'static Datatype> {
    entry(handle).map(|(datatype, _)| datatype)
}

pub(crate) fn form(handle: Handle) -> Option<Form> {
    entry(handle).map(|(_, form)| *form)
}

/// Those that both interfaces have come first, and in one order.
pub(crate) fn all() -> impl Iterator<Item = &'static Datatype> {
    named().into_iter().filter_map(|(handle, ..)| find(handle))
}

pub(crate) fn type_get_value_index(value: Handle, index: Handle, pair: Out<Handle>) -> Result<()> {
    Datatype::find(value).and(Datatype::find(index))?;
    let found =
        named().into_iter().find(|it| matches!(it.2, Form::Pair(a, b) if (a, b) == (value, index)));
    pair.set(found.map_or(DATATYPE_NULL, |it| it.0))
}

const INTEGERS: [Handle; 5] = [INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16];

pub(crate) fn type_match_size(class: i32, size: i64, datatype: Out<Handle>) -> Result<()> {
    let choices: &[_] = match class {
        TYPECLASS_INTEGER => &INTEGERS,
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        _ => &[],
    };
    let found = choices.iter().find(|it| find(**it).is_some_and(|it| it.size() as i64 == size));
    datatype.set(
        *found.ok_or_else(|| {
            Error::new(ERR_ARG, format!("no type of that class has {size} bytes"))
        })?,
    )
}

/// The same arguments give the same handle.
fn fortran(combiner: i32, arguments: &[i32], like: Option<Handle>, new: Out<Handle>) -> Result<()> {
    static MADE: Mutex<Vec<(i32, Vec<i32>, Handle)>> = Mutex::new(Vec::new());
    let made = &mut *lock(&MADE);
    if let Some((_, _, handle)) = made.iter().find(|it| (it.0, &*it.1) == (combiner, arguments)) {
        return new.set(*handle);
    }
    let like = like
        .and_then(find)
        .ok_or_else(|| Error::new(ERR_ARG, "no type has such a precision or range"))?;
    let contents =
        Contents::new(combiner, []).list(Width::Int, arguments.iter().map(|&it| it.into()));
    let own = Datatype {
        is_committed: true.into(),
        ..Datatype::new(like.shape.clone(), Some(contents.into()))
    };
    let handle = Arc::new(own).publish()?;
    made.push((combiner, arguments.into(), handle));
    new.set(handle)
}

/// The place among 4, 8 and 16 bytes of the least float with so many decimal digits and such an exponent.
fn float(precision: i32, range: i32) -> Option<usize> {
    [(6, 37), (15, 307), (33, 4931)].iter().position(|most| precision <= most.0 && range <= most.1)
}

pub(crate) fn type_create_f90_integer(range: i32, new: Out<Handle>) -> Result<()> {
    let like = [2, 4, 9, 18, 38].iter().position(|most| range <= *most).map(|at| INTEGERS[at]);
    fortran(COMBINER_F90_INTEGER, &[range], like, new)
}

pub(crate) fn type_create_f90_real(precision: i32, range: i32, new: Out<Handle>) -> Result<()> {
    let like = float(precision, range).map(|at| [REAL4, REAL8, REAL16][at]);
    fortran(COMBINER_F90_REAL, &[precision, range], like, new)
}

pub(crate) fn type_create_f90_complex(precision: i32, range: i32, new: Out<Handle>) -> Result<()> {
    let like = float(precision, range).map(|at| [COMPLEX8, COMPLEX16, COMPLEX32][at]);
    fortran(COMBINER_F90_COMPLEX, &[precision, range], like, new)
}
