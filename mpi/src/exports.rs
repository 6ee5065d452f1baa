//! The library's symbols.

#![allow(unsafe_code, reason = "this is where the program's pointers come in")]

use std::ffi::{c_char, c_void};

use crate::abi::{BYTE, DATATYPE_NULL, FileHandle, Handle, SUCCESS, Status};
use crate::argument::{FromC, Operator, handle_at};
use crate::checked::{self, Call, Word};
use crate::error::Error;
use crate::file::access::{READ, WRITE};
use crate::raising::{Subject, guard};
use crate::request::Plan;

/// Under `convoke check`: gives what the function is to return.
fn intercept(call: &Call<'_>, subject: &dyn Fn() -> Subject) -> i32 {
    match guard(call.function, subject, || checked::dispatch(call)) {
        SUCCESS => call.code(),
        code => code,
    }
}

#[allow(
    non_snake_case,
    unused_variables,
    clippy::undocumented_unsafe_blocks,
    reason = "see the crate's safety"
)]
mod functions {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[cfg(not(feature = "standard-abi"))]
mod mpich {
    use crate::abi::{Handle, STATUS_IGNORE, SUCCESS, UNWEIGHTED, WEIGHTS_EMPTY};

    macro_rules! variables {
        ($($name:ident = $value:expr;)*) => {$(#[unsafe(no_mangle)] static $name: usize = $value;)*};
    }

    variables! {
        MPI_UNWEIGHTED = UNWEIGHTED;
        MPI_WEIGHTS_EMPTY = WEIGHTS_EMPTY;
        MPI_F_STATUS_IGNORE = STATUS_IGNORE;
        MPI_F_STATUSES_IGNORE = STATUS_IGNORE;
        MPI_F08_STATUS_IGNORE = STATUS_IGNORE;
        MPI_F08_STATUSES_IGNORE = STATUS_IGNORE;
        MPI_T_PVAR_ALL_HANDLES = 1;
    }

    /// `MPI_COMM_DUP_FN` and its like.
    #[unsafe(no_mangle)]
    extern "C" fn MPIR_Dup_fn(
        _: Handle,
        _: i32,
        _: usize,
        value: usize,
        copy: &mut usize,
        flag: &mut i32,
    ) -> i32 {
        (*copy, *flag) = (value, 1);
        SUCCESS
    }
}

/// Its priority puts it before the constructor that it is to warn.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        convoke::claim_late();
        checked::turn_on_if_asked();
    }
    on_load
};
