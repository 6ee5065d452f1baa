//! Sessions. All of a process's share its one job.

use crate::abi::*;
use crate::argument::{Out, Text};
use crate::errhandler;
use crate::error::{Error, Result};
use crate::group::Group;
use crate::handle::{Held, Object, object};
use crate::info::{Hints, Pairs, write_sized};
use crate::rank;
use crate::send_buffer::Attachment;

pub(crate) struct Session {
    pub(crate) errhandler: errhandler::Slot,
    pub(crate) buffer: Attachment,
    pub(crate) level: &'static str,
}

impl Object for Session {
    object!(Session, "session", SESSION_NULL, ERR_SESSION);
}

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
