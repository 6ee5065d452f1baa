//! An `async fn` cannot track its caller, so an operation that fails in one of this crate's would name our line.

use convoke_core::Result;
use convoke_core::internals::{Lines, Origin};
use futures_util::TryFutureExt;

/// Makes an error of `body` name the caller's line in place of one in this crate.
#[track_caller]
pub(crate) fn for_caller<T>(
    body: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let (caller, folder) = (Origin::here(), file!().trim_end_matches("caller.rs"));
    body.inspect_err(move |error| Lines::relocate(error, folder, caller))
}
