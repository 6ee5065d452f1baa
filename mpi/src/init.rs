//! Joining and leaving the job. The first `MPI_Init` or session joins it. It is left at `MPI_Finalize`, or if sessions may
//! still need it, when the process exits.

#![allow(unsafe_code, reason = "it sets up C's standard output, and an exit handler")]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread;

use convoke::{Job, Limits, Member};
use convoke_core::internals::{Origin, untyped};
use convoke_core::transport::Guard;

use crate::abi::*;
use crate::argument::{Address, Out};
use crate::errhandler::{self, Errhandler, Owner};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};
use crate::info::Hints;
use crate::raising::{Subject, guard};
use crate::rank::{
    INITIALISED, IS_FINALISED, MEMBER, RANK, Rank, initialised, is_finalised, joined, rank,
};
use crate::send_buffer::Attachment;
use crate::session::Session;
use crate::sync::lock;
use crate::{comm, report, request};

static SESSIONS: AtomicUsize = AtomicUsize::new(0);

/// With no `level`, the program has not said which threads will call.
fn join(level: Option<i32>) -> Result<&'static Rank> {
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
fn end_at_exit() {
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

const LEVELS: [(&str, i32); 4] = [
    ("MPI_THREAD_SINGLE", THREAD_SINGLE),
    ("MPI_THREAD_FUNNELED", THREAD_FUNNELED),
    ("MPI_THREAD_SERIALIZED", THREAD_SERIALIZED),
    ("MPI_THREAD_MULTIPLE", THREAD_MULTIPLE),
];

pub(crate) fn session_init(
    hints: Hints,
    handler: Option<Held<Errhandler>>,
    session: Out<Handle>,
) -> Result<()> {
    let asked = hints.and_then(|info| info.get(b"thread_level"));
    let level = LEVELS.into_iter().find(|(name, _)| asked.as_deref() == Some(name.as_bytes()));
    let errhandler = errhandler::Slot::of(Owner::Session, handler)?;
    // Another session may have another main thread.
    join(level.map(|(_, level)| level.max(THREAD_SERIALIZED)))?;
    end_at_exit();
    let own =
        Session { errhandler, buffer: Attachment::default(), level: level.unwrap_or(LEVELS[3]).0 };
    session.set(Arc::new(own).publish()?)?;
    SESSIONS.fetch_add(1, Relaxed);
    Ok(())
}

pub(crate) fn session_finalize(session: Out<Handle>) -> Result<()> {
    Session::release(session)?;
    SESSIONS.fetch_sub(1, Relaxed);
    Ok(())
}
