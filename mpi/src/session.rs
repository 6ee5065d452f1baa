//! Sessions. All of a process's share its one job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::argument::{Out, Text};
use crate::buffered::Attachment;
use crate::errhandler::{self, Errhandler, Owner};
use crate::error::{Error, Result};
use crate::group::Group;
use crate::handle::{Held, Object, object};
use crate::info::{Hints, Pairs, write_sized};
use crate::rank::{self, SESSIONS};

pub(crate) struct Session {
    pub(crate) errhandler: errhandler::Slot,
    pub(crate) buffer: Attachment,
    level: &'static str,
}

impl Object for Session {
    object!(Session, "session", SESSION_NULL, ERR_SESSION);
}

const LEVELS: [(&str, i32); 4] = [
    ("MPI_THREAD_SINGLE", THREAD_SINGLE),
    ("MPI_THREAD_FUNNELED", THREAD_FUNNELED),
    ("MPI_THREAD_SERIALIZED", THREAD_SERIALIZED),
    ("MPI_THREAD_MULTIPLE", THREAD_MULTIPLE),
];
const SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// The job's ranks in the process set of this name.
pub(crate) fn members(name: &[u8]) -> Result<Vec<u32>> {
    let job = &rank::rank().job;
    match SETS.iter().position(|own| name.eq_ignore_ascii_case(own.as_bytes())) {
        Some(0) => Ok((0..job.size() as u32).collect()),
        Some(_) => Ok(vec![job.rank().0]),
        None => {
            Err(Error::new(ERR_ARG, format!("the process sets are {} and {}", SETS[0], SETS[1])))
        }
    }
}

pub(crate) fn session_init(
    hints: Hints,
    handler: Option<Held<Errhandler>>,
    session: Out<Handle>,
) -> Result<()> {
    let asked = hints.and_then(|info| info.get(b"thread_level"));
    let level = LEVELS.into_iter().find(|(name, _)| asked.as_deref() == Some(name.as_bytes()));
    let errhandler = errhandler::Slot::of(Owner::Session, handler)?;
    // Another session may have another main thread.
    rank::join(level.map(|(_, level)| level.max(THREAD_SERIALIZED)))?;
    rank::end_at_exit();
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

pub(crate) fn session_get_info(session: Held<Session>, info: Out<Handle>) -> Result<()> {
    let pairs = [("thread_level", session.level), ("mpi_memory_alloc_kinds", "mpi,system")];
    Pairs::of(pairs.map(|(key, value)| (key.into(), value.into()))).give(info)
}

pub(crate) fn session_get_num_psets(_: Held<Session>, _: Hints, count: Out<i32>) -> Result<()> {
    count.set(SETS.len() as i32)
}

pub(crate) fn session_get_nth_pset(
    _: Held<Session>,
    _: Hints,
    index: i32,
    room: Out<i32>,
    name: Text,
) -> Result<()> {
    let own = SETS
        .get(index as usize)
        .ok_or_else(|| Error::new(ERR_ARG, format!("there is no process set {index}")))?;
    write_sized(own.as_bytes(), room, name)
}

pub(crate) fn session_get_pset_info(_: Held<Session>, name: Text, info: Out<Handle>) -> Result<()> {
    Pairs::of([("mpi_size".into(), members(name.read()?)?.len().to_string())]).give(info)
}

pub(crate) fn group_from_session_pset(
    session: Held<Session>,
    name: Text,
    group: Out<Handle>,
) -> Result<()> {
    Group::new(members(name.read()?)?, Some(session)).give(group)
}
