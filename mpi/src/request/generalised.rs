//! Generalised requests, which the program completes itself.

#![allow(unsafe_code, reason = "it calls the program's callbacks")]

use bytemuck::Zeroable;

use super::progress::notify;
use super::{Work, start, with_table};
use crate::abi::{ANY_SOURCE, ANY_TAG, Handle, Status};
use crate::argument::{Address, Out, callback};
use crate::error::{Error, Result};
use crate::status::Outcome;

#[derive(Clone, Copy)]
pub(crate) struct Generalised {
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
    pub(super) is_complete: bool,
}

impl Generalised {
    /// Unless it `stays`, it is freed too.
    pub(super) fn outcome(self, stays: bool) -> Outcome {
        let mut status = Status::zeroed();
        (status.source, status.tag) = (ANY_SOURCE, ANY_TAG);
        // SAFETY: see the crate's.
        let code = unsafe {
            callback::<unsafe extern "C" fn(usize, &mut Status) -> i32>(self.query)
                .map(|it| it(self.state.0, &mut status))
        };
        let (queried, freed) = (
            Error::of_callback(code.unwrap_or(0), "query"),
            if stays { Ok(()) } else { self.free() },
        );
        let (source, tag, error) = (status.source, status.tag, queried.and(freed).err());
        Outcome { source, tag, bytes: status.bytes(), is_cancelled: status.is_cancelled(), error }
    }

    pub(super) fn free(self) -> Result<()> {
        // SAFETY: see the crate's.
        let code = unsafe {
            callback::<unsafe extern "C" fn(usize) -> i32>(self.free).map(|it| it(self.state.0))
        };
        Error::of_callback(code.unwrap_or(0), "free")
    }

    pub(super) fn cancel(self) -> Result<()> {
        // SAFETY: see the crate's.
        let code = unsafe {
            callback::<unsafe extern "C" fn(usize, i32) -> i32>(self.cancel)
                .map(|it| it(self.state.0, self.is_complete.into()))
        };
        Error::of_callback(code.unwrap_or(0), "cancel")
    }
}

pub(crate) fn grequest_start(
    query: Address,
    free: Address,
    cancel: Address,
    state: Address,
    request: Out<Handle>,
) -> Result<()> {
    start(
        None,
        Work::Generalised(Generalised { query, free, cancel, state, is_complete: false }),
        request,
    )
}

pub(crate) fn grequest_complete(request: Handle) -> Result<()> {
    let freed = with_table(|table| table.complete_generalised(request))?;
    notify();
    freed.map_or(Ok(()), Generalised::free)
}
