//! Making communicators from others, and from groups.

pub(crate) mod inter;

use convoke::Rank;
use convoke_core::internals::untyped;

use crate::abi::*;
use crate::argument::{Out, Text};
use crate::comm::{Comm, Core, Cores};
use crate::errhandler::{Errhandler, Owner, Slot};
use crate::error::{Result, ensure};
use crate::group::Group;
use crate::handle::Held;
use crate::info::Hints;
use crate::rank::rank;
use crate::request::{self, Task, Work, complete};
use crate::session;

/// `all` is the communicator of that name, or a request's handle of it.
pub(crate) async fn duplicate(all: &Core, comm: &Comm) -> convoke::Result<Cores> {
    let copy = all.duplicate().await?;
    let local = match &comm.remote {
        Some(remote) => all.split(u32::from(remote.comes_first), 0).await?,
        None => None,
    };
    Ok(Cores::new(copy, local))
}

impl Comm {
    /// Where `terms` are given, all ranks must have the same.
    pub(crate) fn split(
        &self,
        terms: &[usize],
        colour: Option<u32>,
        key: i32,
    ) -> Result<Option<Self>> {
        if self.remote.is_some() {
            return inter::split(self, colour, key);
        }
        let core = complete(untyped::split(&self.cores()?.all, None, terms, (colour, key)))?;
        Ok(core.map(|core| Self::of(core, &self.group, self.errhandler.inherit())))
    }
}

fn dup(comm: &Comm, hints: Option<Hints>, new: Out<Handle>) -> Result<()> {
    let cores = complete(duplicate(&comm.cores()?.all, comm))?;
    Comm::give(Some(comm.twin(hints)?.on(cores)), new)
}

fn idup(
    comm: Held<Comm>,
    hints: Option<Hints>,
    new: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    let (all, parent) = (&comm.cores()?.all, comm.clone());
    let (twin, (task, ending)) = (comm.twin(hints)?.publish(new)?, Task::new());
    let running = all.start((), async move |all, ()| {
        let cores = duplicate(all, &parent).await;
        ending.end(cores.map(|cores| twin.set_cores(cores)).map_err(Into::into))
    });
    request::start(Some(comm), Work::Task(task.with(running)), request)
}

pub(crate) fn comm_dup(comm: Held<Comm>, new: Out<Handle>) -> Result<()> {
    dup(&comm, None, new)
}

pub(crate) fn comm_dup_with_info(comm: Held<Comm>, hints: Hints, new: Out<Handle>) -> Result<()> {
    dup(&comm, Some(hints), new)
}

pub(crate) fn comm_idup(comm: Held<Comm>, new: Out<Handle>, request: Out<Handle>) -> Result<()> {
    idup(comm, None, new, request)
}

pub(crate) fn comm_idup_with_info(
    comm: Held<Comm>,
    hints: Hints,
    new: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    idup(comm, Some(hints), new, request)
}

pub(crate) fn comm_split(comm: Held<Comm>, colour: i32, key: i32, new: Out<Handle>) -> Result<()> {
    ensure!(colour >= 0 || colour == UNDEFINED, ERR_ARG, "the colour is {colour}");
    Comm::give(comm.split(&[], colour.try_into().ok(), key)?, new)
}

pub(crate) fn comm_split_type(
    comm: Held<Comm>,
    kind: i32,
    key: i32,
    hints: Hints,
    new: Out<Handle>,
) -> Result<()> {
    let hint = |key: &[u8]| hints.as_ref().and_then(|info| info.get(key));
    let host = untyped::host(&rank().job);
    // Convoke knows of no hardware within a host.
    let by_hardware =
        hint(b"mpi_hw_resource_type").filter(|it| it == b"mpi_shared_memory").map(|_| host);
    let by_set = || Some(session::members(&hint(b"mpi_pset_name")?).ok()?[0]);
    let colour = match kind {
        COMM_TYPE_SHARED => Some(host),
        COMM_TYPE_HW_GUIDED => by_hardware,
        COMM_TYPE_RESOURCE_GUIDED => by_hardware.or_else(by_set),
        _ => None,
    };
    Comm::give(comm.split(&[], colour, key)?, new)
}

/// The ranks in `whole` of a group's members.
fn places(group: &Group, whole: &Group) -> Result<Vec<Rank>> {
    let places: Vec<_> =
        group.members.iter().filter_map(|it| Some(Rank(whole.place(*it)? as u32))).collect();
    ensure!(
        places.len() == group.len(),
        ERR_GROUP,
        "the group has a process that the communicator has not"
    );
    Ok(places)
}

pub(crate) fn comm_create(comm: Held<Comm>, group: Held<Group>, new: Out<Handle>) -> Result<()> {
    let first = places(&group, &comm.group)?
        .first()
        .filter(|_| comm.remote.is_none())
        .map_or(0, |first| first.0);
    let own = group.own();
    Comm::give(comm.split(&[], own.map(|_| first), own.unwrap_or(0) as i32)?, new)
}

/// Only the `listed` ranks call it. Calls that are made at once are told apart by their `terms`.
fn subset(all: &Core, listed: &[Rank], terms: &[usize]) -> Result<Option<Core>> {
    complete(untyped::split(
        all,
        Some(listed),
        terms,
        (listed.contains(&all.rank()).then_some(0), 0),
    ))
}

pub(crate) fn comm_create_group(
    comm: Held<Comm>,
    group: Held<Group>,
    tag: i32,
    new: Out<Handle>,
) -> Result<()> {
    ensure!(tag >= 0, ERR_TAG, "the tag is {tag}");
    // With the tag 0 it is a Rust rank's `subset`.
    let terms = [tag as usize];
    let core =
        subset(comm.intra()?, &places(&group, &comm.group)?, &terms[..usize::from(tag != 0)])?;
    Comm::give(core.map(|core| Comm::of(core, &comm.group, comm.errhandler.inherit())), new)
}

/// A communicator of these ranks of the job.
fn of_job(members: &[u32], tag: &[u8]) -> Result<Option<Core>> {
    let terms: Vec<_> = tag.iter().map(|&byte| byte.into()).chain([members.len()]).collect();
    subset(&rank().job, &members.iter().copied().map(Rank).collect::<Vec<_>>(), &terms)
}

pub(crate) fn comm_create_from_group(
    group: Held<Group>,
    tag: Text,
    _: Hints,
    handler: Option<Held<Errhandler>>,
    new: Out<Handle>,
) -> Result<()> {
    let errhandler = Slot::of(Owner::Comm, handler)?;
    let core = group.own().map(|_| of_job(&group.members, tag.read()?)).transpose()?.flatten();
    Comm::give(core.map(|core| Comm::of(core, &group, errhandler)), new)
}
