//! The process's part in its job. The first `MPI_Init` or session joins the job. It is left at `MPI_Finalize`, or if
//! sessions may still need it, when the process exits.

#![allow(unsafe_code, reason = "it sets up C's standard output, and an exit handler")]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};

use convoke::endpoint::Endpoint;
use convoke::{Job, Limits, Member};
use convoke_core::internals::{Extension, Origin, untyped};
use convoke_core::transport::Guard;
use convoke_runtime::Shared;

use crate::abi::*;
use crate::argument::{Address, Out};
use crate::errhandler::{Subject, guard};
use crate::error::{Error, Result, ensure};
use crate::sync::lock;
use crate::{comm, report, request};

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
    process: u32,
}

static RANK: OnceLock<Rank> = OnceLock::new();
static MEMBER: Mutex<Option<Member>> = Mutex::new(None);
/// The thread that has called `MPI_Init`, and its level.
static INITIALISED: OnceLock<(ThreadId, i32)> = OnceLock::new();
static IS_FINALISED: AtomicBool = AtomicBool::new(false);
pub(crate) static SESSIONS: AtomicUsize = AtomicUsize::new(0);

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

/// With no `level`, the program has not said which threads will call.
pub(crate) fn join(level: Option<i32>) -> Result<&'static Rank> {
    let member = &mut *lock(&MEMBER);
    if joined().is_none() {
        let (new, rank) = start().map_err(|error| Error::from(error).ending_job())?;
        *member = Some(new);
        let rank = RANK.get_or_init(|| rank);
        rank.driver.progress_in_background(&request::Transfers);
        if level.is_some_and(|level| level <= THREAD_FUNNELED) {
            rank.driver.lead_for_good();
        }
    }
    ensure!(member.is_some(), ERR_OTHER, "the rank has left its job, in MPI_Finalize");
    rank().has_threads.fetch_or(level.is_none_or(|level| level >= THREAD_MULTIPLE), Relaxed);
    rank().expects_threads.fetch_or(level.is_some_and(|level| level >= THREAD_MULTIPLE), Relaxed);
    Ok(rank())
}

fn start() -> convoke::Result<(Member, Rank)> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: glibc lets a stream's mode change at any time. Lines then show at once, and outlive a rank that is killed.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    Origin::hide_all();
    let mut limits = Limits::HOST;
    (limits.communicators, limits.regions, limits.collectives) = (1 << 16, 1 << 16, 1 << 13);
    (limits.scratch, limits.scratch_blocks) = (u32::MAX as usize, 2 * limits.collectives);
    let (member, job) = Member::join(Job::new().limits(limits))?;
    let extension = untyped::endpoint(&job).extension();
    let rank = Rank {
        driver: member.driver(),
        is_all_mpi: extension.is_some_and(|it| it.engine(|machine| machine.is_all_mpi())),
        is_measured: member.is_measured(),
        is_remote: member
            .driver()
            .with_engine(|engine| job.ranks().map(|peer| !engine.link().is_nearby(peer)).collect()),
        job,
        has_threads: false.into(),
        expects_threads: false.into(),
        process: std::process::id(),
    };
    Ok((member, rank))
}

fn leave() -> Result<()> {
    request::drain()?;
    let Some(member) = &mut *lock(&MEMBER) else { return Ok(()) };
    match member.finish() {
        Err(error @ (convoke::Error::Unreceived { .. } | convoke::Error::Undelivered { .. })) => {
            report::warning("unreceived", error);
        }
        other => other?,
    }
    Ok(())
}

/// Leaves the job, and closes the connections.
fn end() -> Result<()> {
    leave()?;
    lock(&MEMBER).take().into_iter().for_each(Member::leave);
    Ok(())
}

/// A session may be opened after the last has ended, so only the process's exit shows that none will.
pub(crate) fn end_at_exit() {
    extern "C" fn at_exit() {
        let is_done =
            SESSIONS.load(Relaxed) == 0 && (INITIALISED.get().is_none() || is_finalised());
        if is_done && rank().process == std::process::id() && lock(&MEMBER).is_some() {
            guard("exit", || Subject::None, end);
        }
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// The process is about to exit with an error.
pub(crate) fn defer_to_failed_peer() {
    MEMBER.try_lock().iter().flat_map(|member| &**member).for_each(Member::defer_to_failed_peer);
}

pub(crate) fn init(_: Address, _: Address) -> Result<()> {
    initialise(THREAD_SINGLE)
}

pub(crate) fn init_thread(_: Address, _: Address, required: i32, provided: Out<i32>) -> Result<()> {
    let levels = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED];
    let level = levels.into_iter().find(|level| required <= *level).unwrap_or(THREAD_MULTIPLE);
    initialise(level).and_then(|()| provided.set(level))
}

fn initialise(level: i32) -> Result<()> {
    ensure!(INITIALISED.get().is_none(), ERR_OTHER, "MPI has been initialised before");
    comm::make_predefined(join(Some(level))?)?;
    INITIALISED.get_or_init(|| (thread::current().id(), level));
    Ok(())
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

pub(crate) fn finalize() -> Result<()> {
    // Their callbacks may still use MPI.
    comm::delete_predefined_attributes()?;
    IS_FINALISED.store(true, Release);
    if SESSIONS.load(Relaxed) == 0 { end() } else { Ok(()) }
}

pub(crate) fn initialized(flag: Out<i32>) -> Result<()> {
    flag.set(initialised().is_ok())
}

pub(crate) fn finalized(flag: Out<i32>) -> Result<()> {
    flag.set(is_finalised())
}

pub(crate) fn query_thread(provided: Out<i32>) -> Result<()> {
    provided.set(initialised()?.1)
}

pub(crate) fn is_thread_main(flag: Out<i32>) -> Result<()> {
    flag.set(initialised()?.0 == thread::current().id())
}

pub(crate) fn abort(_: Handle, code: i32) -> Result<()> {
    // Only a failure makes a launcher end the other ranks.
    let is_alone = joined().is_none_or(|rank| rank.job.size() == 1);
    let status = if code == 0 && is_alone { 0 } else { (code as u8).max(1) };
    report::end_job(
        "MPI_Abort",
        format_args!("the program ends the job with code {code}"),
        status,
        false,
    )
}
