//! The process's part in its job.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::ThreadId;

use convoke::Member;
use convoke::endpoint::Endpoint;
use convoke_core::internals::{Extension, untyped};
use convoke_runtime::Shared;

use crate::abi::ERR_OTHER;
use crate::error::{Error, Result};

pub(crate) struct Rank {
    pub(crate) driver: Arc<Shared>,
    /// Of all ranks.
    pub(crate) job: convoke::Comm<'static>,
    /// No rank is a Rust program or a board.
    pub(crate) is_all_mpi: bool,
    pub(crate) is_measured: bool,
    /// For each of the job's ranks: whether a message to it takes a system call.
    pub(crate) is_remote: Vec<bool>,
    /// Several threads may be in calls at once; and the program has asked for that, so its callbacks may run on ours.
    pub(crate) has_threads: AtomicBool,
    pub(crate) expects_threads: AtomicBool,
    pub(crate) process: u32,
}

// Only `init` changes these.
pub(crate) static RANK: OnceLock<Rank> = OnceLock::new();
pub(crate) static MEMBER: Mutex<Option<Member>> = Mutex::new(None);
/// The thread that has called `MPI_Init`, and its level.
pub(crate) static INITIALISED: OnceLock<(ThreadId, i32)> = OnceLock::new();
pub(crate) static IS_FINALISED: AtomicBool = AtomicBool::new(false);

impl Rank {
    #[inline(always)]
    pub(crate) fn endpoint(&self) -> &dyn Endpoint {
        untyped::endpoint(&self.job)
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &dyn Extension {
        self.endpoint().extension().expect("a host's endpoint has an engine")
    }
}

#[inline(always)]
pub(crate) fn joined() -> Option<&'static Rank> {
    RANK.get()
}

/// For whoever has a communicator or a transfer.
#[inline(always)]
pub(crate) fn rank() -> &'static Rank {
    joined().expect("the job has been joined")
}

#[inline(always)]
pub(crate) fn is_finalised() -> bool {
    IS_FINALISED.load(Acquire)
}

/// The process is about to exit with an error.
pub(crate) fn defer_to_failed_peer() {
    MEMBER.try_lock().iter().flat_map(|member| &**member).for_each(Member::defer_to_failed_peer);
}

pub(crate) fn not_running() -> Error {
    Error::new(
        ERR_OTHER,
        if is_finalised() {
            "MPI_Finalize has been called"
        } else {
            "MPI_Init has not been called"
        },
    )
}

pub(crate) fn initialised() -> Result<&'static (ThreadId, i32)> {
    INITIALISED.get().ok_or_else(not_running)
}
