//! Running a program: as one process of many, or as threads of this one.

use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::thread;

use convoke_core::internals::{Lines, RemoteCause};
use convoke_core::transport::Driver;
use convoke_core::{Comm, Error, Result};
use convoke_runtime::system_error;

use crate::Job;
use crate::local_ranks::{self, LocalRank};

/// Runs `program` as this process's rank, or with no launcher as `CONVOKE_RANKS` threads (one for
/// each core unless set), and blocks until the job has ended.
///
/// It returns the value of the lowest rank in this process, or the error of the rank that failed
/// first. When one rank fails, the others get an error as soon as they wait for it.
///
/// A closure is written `async |world| { .. }`. If it uses `?`, end it with `Ok::<_, convoke::Error>(())`,
/// or with whichever error type it is to have.
pub fn run<T: Send, E: From<Error> + Send>(
    program: impl AsyncFn(&Comm<'_>) -> Result<T, E> + Sync,
) -> Result<T, E> {
    Job::new().run(program)
}

/// Like [`run`], but awaited inside your own executor, which an `.await` never blocks. With no
/// launcher, the ranks take turns in the calling task.
///
/// [`wait`](crate::Operation::wait) and [`overlap`](crate::overlap) let the other ranks run, but hold up the
/// executor's thread. So no rank may block on one that awaits that thread's timers, sockets or tasks.
/// Such ranks have stacks of 8 MiB, whose overflow is reported only as a segmentation fault.
///
/// The future is not `Send`: under tokio, await it in `main` or spawn it on a `LocalSet`.
pub async fn run_async<T, E: From<Error>>(
    program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
) -> Result<T, E> {
    Job::new().run_async(program).await
}

impl Job {
    /// See [`run`].
    pub fn run<T: Send, E: From<Error> + Send>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E> + Sync,
    ) -> Result<T, E> {
        let run_one = |local: LocalRank| {
            let _pinned = local.share.and_then(convoke_runtime::pin);
            Lines::take();
            let run = || local.node.block_on(local.run(&program))?;
            Outcome::of(&local, panic::catch_unwind(AssertUnwindSafe(run)))
        };
        crate::place::claim();
        let mut locals = local_ranks::prepare(self)?.into_iter();
        let first = locals.next();
        Outcome::most_telling(thread::scope(|scope| {
            let spawn = |(local, rank)| {
                thread().name(format!("rank {rank}")).spawn_scoped(scope, || run_one(local))
            };
            let others: Result<Vec<_>, _> = locals.zip(1..).map(spawn).collect();
            let (first, others) = (first, others.map_err(system_error("start a thread"))?);
            let first = first.map(run_one);
            let others = others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
            Ok::<Vec<_>, Error>(first.into_iter().chain(others).collect())
        })?)
    }

    /// See [`run_async`].
    pub async fn run_async<T, E: From<Error>>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        crate::place::claim();
        let ((prepared, locals), settings) = (futures_channel::oneshot::channel(), self.clone());
        thread::Builder::new()
            .spawn(move || drop(prepared.send(local_ranks::prepare(&settings))))
            .map_err(system_error("start a thread"))?;
        let locals =
            locals.await.map_err(|_| Error::Usage("the thread that joins the job panicked"))??;
        let run_one = async |local: LocalRank| {
            let mut rank = pin!(local.run(&program));
            let outcome = poll_fn(|cx| {
                local.node.note_busy(true);
                let outcome = rank.as_mut().poll(cx);
                local.node.note_busy(outcome.is_ready());
                outcome
            });
            Outcome::of(&local, Ok(outcome.await))
        };
        Outcome::most_telling(match <[LocalRank; 1]>::try_from(locals) {
            Ok([local]) => vec![run_one(local).await],
            Err(locals) => crate::turns::take(locals, run_one).await?,
        })
    }
}

/// A thread for the program's own code, with a stack as large as a main thread's.
pub(crate) fn thread() -> thread::Builder {
    thread::Builder::new().stack_size(8 << 20)
}

/// How one rank ended.
struct Outcome<T, E> {
    result: thread::Result<Result<T, E>>,
    /// It failed, but probably because a peer did.
    remote_cause: Option<RemoteCause>,
    /// Those of its errors, which may have arisen on another thread.
    lines: Lines,
}

impl<T, E> Outcome<T, E> {
    fn of(local: &LocalRank, result: thread::Result<Result<T, E>>) -> Self {
        Self {
            remote_cause: if matches!(result, Ok(Ok(_))) {
                None
            } else {
                local.defer_to_failed_peer()
            },
            result,
            lines: Lines::of_this_thread(),
        }
    }

    /// A failure before a success, a cause before a consequence, and then the lowest rank.
    fn most_telling(outcomes: Vec<Self>) -> Result<T, E> {
        let order = |Self { result, remote_cause, .. }: &Self| {
            (matches!(result, Ok(Ok(_))), remote_cause.is_some(), result.is_ok(), *remote_cause)
        };
        let outcome =
            outcomes.into_iter().min_by_key(order).expect("a process runs at least one rank");
        Lines::take();
        outcome.lines.adopt();
        outcome.result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
