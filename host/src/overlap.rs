//! Computing while messages move.

use std::{panic, thread};

use convoke_core::{Operation, Result};
use convoke_runtime::system_error;

/// Waits for `operation` on this thread while `compute` runs on another, and gives both values.
///
/// It is MPI's "start, compute, wait" for buffers that are borrowed. With owned ones, a [request](crate::request) needs
/// no thread for `compute`. If the operation fails, its error is returned once `compute` has ended.
///
/// ```
/// use convoke::{Tag, overlap};
///
/// convoke::run(async |world| {
///     let (block, mut next) = (vec![1.0f64; 100_000], vec![0.0; 100_000]);
///     let (to, from) = (world.neighbour(1), world.neighbour(-1));
///     let shift = world.sendrecv(to, Tag(0), &block, from, Tag(0), &mut next);
///     let (status, sum) = overlap(shift, || block.iter().sum::<f64>())?;
///     assert_eq!((status.count, sum, next[0]), (100_000, 100_000.0, 1.0));
///     Ok::<_, convoke::Error>(())
/// })?;
/// # Ok::<_, convoke::Error>(())
/// ```
pub fn overlap<O: Operation, R: Send>(
    operation: O,
    compute: impl FnOnce() -> R + Send,
) -> Result<(O::Value, R)> {
    let (running, ended) = futures_channel::oneshot::channel::<()>();
    let compute = move || (crate::stats::computing(compute), drop(running)).0;
    thread::scope(|scope| {
        let computing = crate::job::thread()
            .spawn_scoped(scope, compute)
            .map_err(system_error("start a thread"))?;
        let value = operation.wait();
        crate::turns::give_way_until(ended);
        let computed = computing.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Ok((value?, computed))
    })
}
