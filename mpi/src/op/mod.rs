//! Operators.

#![allow(unsafe_code, reason = "it calls the program's operators")]

pub(crate) mod kernels;
mod long_double;

use std::sync::{Arc, OnceLock};

use convoke::ElementType;

use self::kernels::Kernel;
pub(crate) use self::long_double::LongDouble;
use crate::abi::*;
use crate::argument::{Address, Function, Out, Width, callback};
use crate::datatype::predefined::{Form, form, place};
use crate::datatype::signature::{Scalar, element};
use crate::datatype::{Data, Datatype};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object, object};

pub(crate) enum Op {
    /// Its code is the core's.
    Predefined {
        handle: Handle,
        code: u8,
        name: &'static str,
    },
    Own {
        function: Function,
        is_commutative: bool,
    },
}

macro_rules! predefined {
    ($($code:literal $name:ident)*) => {
        [$(Op::Predefined { handle: $name, code: $code, name: concat!("MPI_", stringify!($name)) }),*]
    };
}

pub(crate) static PREDEFINED: [Op; 14] = predefined!(1 SUM 2 PROD 3 MIN 4 MAX 5 LAND 6 LOR 7 LXOR 8 BAND 9 BOR 10 BXOR 11 MINLOC 12 MAXLOC 0 REPLACE 0 NO_OP);

impl Op {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Predefined { name, .. } => name,
            Self::Own { .. } => "one of the program's",
        }
    }
}

impl Object for Op {
    object!(Op, "operator", OP_NULL, ERR_OP);

    #[inline]
    fn predefined(handle: Handle) -> Option<&'static Self> {
        PREDEFINED
            .iter()
            .find(|op| matches!(op, Op::Predefined { handle: own, .. } if *own == handle))
    }
}

/// An operator on one datatype. Its elements are packed: those of the named type for a predefined one, or else whole
/// instances of the datatype.
#[derive(Clone)]
pub(crate) struct Reducer {
    how: Implementation,
    pub(crate) code: u8,
    pub(crate) is_exact: bool,
    pub(crate) width: usize,
    pub(crate) element: ElementType,
}

#[derive(Clone)]
enum Implementation {
    Kernel(Kernel),
    Own(Function, Handle, Held<Datatype>),
}

/// The codes on the wire of `Located` numbers, and of a program's own types, have these bits.
const LOCATED: u8 = 0x40;
const CUSTOM: u8 = 0x80;

impl Reducer {
    /// That of a predefined operator on a named type, unless it does not take that.
    #[inline(always)]
    pub(crate) fn known(op: &Op, named: Handle) -> Option<&'static Self> {
        /// For each operator's code. Those that have none are for windows alone.
        static KNOWN: [[OnceLock<Option<Reducer>>; 256]; 13] =
            [const { [const { OnceLock::new() }; _] }; _];
        let &Op::Predefined { code, .. } = op else { return None };
        let make = || Self::new(op, named, &Datatype::find(named).ok()?).ok();
        KNOWN[usize::from(code)][place(named)].get_or_init(make).as_ref()
    }

    pub(crate) fn new(op: &Op, handle: Handle, datatype: &Held<Datatype>) -> Result<Self> {
        let (op, code) = match *op {
            Op::Predefined { handle, code, .. } => (handle, code),
            Op::Own { function, .. } => return Ok(Self::own(function, handle, datatype)),
        };
        let base = datatype.base.or((datatype.size() == 0).then_some(INT));
        let Some((base, kernel)) = base.and_then(|base| Some((base, kernels::find(op, base)?)))
        else {
            return Err(Error::new(
                ERR_OP,
                format!("the operator does not take {}", datatype.describe()),
            ));
        };
        let scalar = |handle| match form(handle) {
            Some(Form::Basic(basic)) => (basic.scalar, basic.scalars * basic.scalar.size()),
            _ => (Scalar::U8, 1),
        };
        let (flag, (scalar, width)) = match form(base) {
            Some(Form::Pair(value, index)) => {
                (LOCATED, (scalar(value).0, scalar(value).1 + scalar(index).1))
            }
            _ => (0, scalar(base)),
        };
        let rounds = matches!(op, SUM | PROD) && scalar as u8 >= Scalar::F32 as u8;
        // The core's product of an array is no complex one.
        let code = if op == PROD && width > scalar.size() { 0 } else { code };
        Ok(Self {
            how: Implementation::Kernel(kernel),
            code,
            is_exact: !rounds,
            width,
            element: element(flag | scalar as u8, width),
        })
    }

    fn own(function: Function, handle: Handle, datatype: &Held<Datatype>) -> Self {
        let (summary, width) = (&datatype.signature.summary, datatype.size().max(1));
        let code =
            summary.uniform().map_or(CUSTOM | summary.short_hash() as u8, |scalar| scalar as u8);
        let element = element(code, width.min((1 << 24) - 16));
        Self {
            how: Implementation::Own(function, handle, datatype.clone()),
            code: 0,
            is_exact: false,
            width,
            element,
        }
    }

    pub(crate) fn is_own(&self) -> bool {
        matches!(self.how, Implementation::Own(..))
    }

    #[inline]
    pub(crate) fn combine(&self, from: &[u8], into: &mut [u8], from_is_left: bool) {
        match &self.how {
            Implementation::Kernel(kernel) => kernel(from, into, from_is_left),
            Implementation::Own(function, handle, datatype) => {
                let count = from.len() / self.width;
                if from_is_left && datatype.is_packed() {
                    return apply(
                        *function,
                        [from.as_ptr().expose_provenance(), into.as_mut_ptr().expose_provenance()],
                        count,
                        *handle,
                    );
                }
                let operands = if from_is_left { [from, into] } else { [into, from] };
                let [left, right] = operands.map(|packed| Data::unpacked(packed, count, datatype));
                apply(*function, [left.0.address(), right.0.address()], count, *handle);
                right.0.pack(0, into);
            }
        }
    }
}

/// Has the program's `function` combine the first operand into the second.
fn apply(
    Function(address, width): Function,
    [left, right]: [usize; 2],
    count: usize,
    mut datatype: Handle,
) {
    type Own<T> = unsafe extern "C" fn(usize, usize, &mut T, &mut Handle);
    // SAFETY: see the crate's. The count is a piece's, or has come from a call of the same width.
    unsafe {
        match width {
            Width::Int => callback::<Own<i32>>(address)
                .map(|it| it(left, right, &mut (count as i32), &mut datatype)),
            _ => callback::<Own<i64>>(address)
                .map(|it| it(left, right, &mut (count as i64), &mut datatype)),
        }
    };
}

pub(crate) fn op_create(function: Function, is_commutative: bool, op: Out<Handle>) -> Result<()> {
    ensure!(function.0.0 != 0, ERR_ARG, "the function is null");
    op.set(Arc::new(Op::Own { function, is_commutative }).publish()?)
}

pub(crate) fn op_free(op: Out<Handle>) -> Result<()> {
    Op::release(op).map(drop)
}

pub(crate) fn op_commutative(op: Held<Op>, flag: Out<i32>) -> Result<()> {
    flag.set(match *op {
        Op::Predefined { code, .. } => code != 0,
        Op::Own { is_commutative, .. } => is_commutative,
    })
}

pub(crate) fn reduce_local(
    from: Address,
    into: Address,
    count: usize,
    handle: Handle,
    op: Held<Op>,
) -> Result<()> {
    let datatype = Datatype::find(handle)?;
    let (source, target) =
        (Data::new(from, count, datatype.clone())?, Data::new(into, count, datatype.clone())?);
    match *op {
        _ if target.len == 0 => {}
        Op::Own { function, .. } => {
            for first in (0..count).step_by(i32::MAX as usize) {
                let operands = [from, into]
                    .map(|it| it.0.wrapping_add_signed(first as isize * datatype.extent()));
                apply(function, operands, (count - first).min(i32::MAX as usize), handle);
            }
        }
        Op::Predefined { handle: NO_OP, .. } => {}
        Op::Predefined { handle: REPLACE, .. } => target.unpack(0, &source.packed()),
        Op::Predefined { .. } => {
            match (Reducer::new(&op, handle, &datatype)?, source.bytes(), target.bytes()) {
                (reducer, Some(source), Some(target)) if from != into => {
                    reducer.combine(source, target, true)
                }
                (reducer, ..) => {
                    let mut packed = target.packed();
                    reducer.combine(&source.packed(), &mut packed, true);
                    target.unpack(0, &packed);
                }
            }
        }
    }
    Ok(())
}
