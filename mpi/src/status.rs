//! What a complete operation has to tell, and the functions of a status.

use crate::abi::*;
use crate::argument::{Address, Array, Integers, Out, Statuses};
use crate::datatype::Datatype;
use crate::error::{Error, Result, ensure};
use crate::handle::Held;

#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) source: i32,
    pub(crate) tag: i32,
    pub(crate) bytes: u64,
    pub(crate) is_cancelled: bool,
    pub(crate) error: Option<Error>,
}

impl Outcome {
    pub(crate) const EMPTY: Self =
        Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, is_cancelled: false, error: None };
    /// That of a receive from `MPI_PROC_NULL`.
    pub(crate) const NOBODY: Self =
        Self { source: PROC_NULL, tag: ANY_TAG, bytes: 0, is_cancelled: false, error: None };

    #[inline]
    pub(crate) fn of(result: Result<()>) -> Self {
        Self { error: result.err(), ..Self::EMPTY }
    }

    /// Fills in one of `statuses`, but for its error, which it gives.
    #[inline]
    pub(crate) fn tell(self, statuses: Statuses, index: usize) -> Result<()> {
        self.describe(statuses, index);
        self.error.map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub(crate) fn describe(&self, mut statuses: Statuses, index: usize) {
        if let Some(status) = statuses.at(index) {
            (status.source, status.tag) = (self.source, self.tag);
            status.set(self.bytes, self.is_cancelled);
        }
    }
}

pub(crate) fn get_count(
    mut status: Statuses,
    datatype: Held<Datatype>,
    count: Integers,
) -> Result<()> {
    let (bytes, size) = (status.required()?.bytes(), datatype.size() as u64);
    match bytes.checked_rem(size) {
        Some(0) => count.set(bytes / size),
        None if bytes == 0 => count.set(0),
        _ => count.set(UNDEFINED),
    }
}

pub(crate) fn get_elements(
    mut status: Statuses,
    datatype: Held<Datatype>,
    count: Integers,
) -> Result<()> {
    let prefix = datatype.signature.prefix(status.required()?.bytes() as usize);
    count.set(prefix.map_or(UNDEFINED.into(), |prefix| prefix.elements as i64))
}

pub(crate) fn status_set_elements(
    mut status: Statuses,
    datatype: Held<Datatype>,
    count: usize,
) -> Result<()> {
    let (status, bytes) = (status.required()?, datatype.signature.bytes_of(count));
    ensure!(bytes >> 63 == 0, ERR_COUNT, "so many elements are too long");
    status.set(bytes as u64, status.is_cancelled());
    Ok(())
}

pub(crate) fn test_cancelled(mut status: Statuses, flag: Out<i32>) -> Result<()> {
    flag.set(status.required()?.is_cancelled())
}

pub(crate) fn status_set_cancelled(mut status: Statuses, flag: bool) -> Result<()> {
    status.required().map(|status| status.set(status.bytes(), flag))
}

macro_rules! fields {
    ($($field:ident $get:ident $set:ident)*) => {$(
        pub(crate) fn $get(mut status: Statuses, value: Out<i32>) -> Result<()> {
            value.set(status.required()?.$field)
        }

        pub(crate) fn $set(mut status: Statuses, value: i32) -> Result<()> {
            status.required().map(|status| status.$field = value)
        }
    )*};
}

fields! {
    source status_get_source status_set_source
    tag status_get_tag status_set_tag
    error status_get_error status_set_error
}

/// Between C's status and Fortran's two, which have the same layout.
pub(crate) fn copy(from: Address, to: Address) -> Result<()> {
    ensure!(
        from.0 != STATUS_IGNORE && to.0 != STATUS_IGNORE,
        ERR_ARG,
        "a status is MPI_STATUS_IGNORE"
    );
    Array::at(to).write([Array::<Status>::at(from).read(1)?[0]])
}
