//! Intercommunicators. Each is a communicator of both groups, and one of its own.

use std::sync::Arc;

use convoke::Rank;
use convoke_core::internals::untyped;

use super::of_job;
use crate::abi::*;
use crate::argument::{Out, Text};
use crate::comm::{Comm, Core, Cores, Remote};
use crate::errhandler::{Errhandler, Owner, Slot};
use crate::error::{Result, ensure};
use crate::group::Group;
use crate::handle::{Held, Object};
use crate::info::Hints;
use crate::p2p;
use crate::request::complete;

/// `all` has the `first` so many ranks of one group, and then the other.
fn bind(all: Core, first: usize, like: &Group, errhandler: Slot) -> Result<Comm> {
    let comes_first = all.rank().index() >= first;
    let members: Vec<_> = untyped::members(&all).map(|rank| rank.0).collect();
    let mut groups =
        [&members[..first], &members[first..]].map(|it| Arc::new(like.with(it.iter().copied())));
    groups.rotate_left(comes_first.into());
    let ([own, group], local) = (groups, complete(all.split(u32::from(comes_first), 0))?);
    Ok(Comm::new(own, Some(Remote { group, comes_first }), errhandler).on(Cores::new(all, local)))
}

fn join(own: &Group, other: &[u32], tag: &[u8], errhandler: Slot, new: Out<Handle>) -> Result<()> {
    ensure!(
        other.iter().all(|it| own.place(*it).is_none()),
        ERR_COMM,
        "the two groups have a process in common"
    );
    let mut groups = [&own.members, other];
    groups.sort_by_key(|members| members[0]);
    let all = of_job(&groups.concat(), tag)?;
    Comm::give(all.map(|all| bind(all, groups[0].len(), own, errhandler)).transpose()?, new)
}

pub(crate) fn intercomm_create(
    local: Held<Comm>,
    leader: i32,
    bridge: Handle,
    other_leader: i32,
    tag: i32,
    new: Out<Handle>,
) -> Result<()> {
    let (core, leader) = (local.intra()?, Rank(local.group.check(leader, ERR_RANK)? as u32));
    // The tag, and then the other group. Only the leaders' arguments count.
    let mut news = Vec::new();
    if core.rank() == leader {
        news = [
            vec![tag as u32],
            p2p::sendrecv::swap(Comm::find(bridge)?, other_leader, tag, &local.group.members)?,
        ]
        .concat();
    }
    let mut len = [news.len()];
    complete(core.broadcast(leader, &mut len))?;
    news.resize(len[0], 0);
    complete(core.broadcast(leader, &mut news))?;
    join(&local.group, &news[1..], &news[0].to_le_bytes(), local.errhandler.inherit(), new)
}

pub(crate) fn intercomm_create_from_groups(
    own: Held<Group>,
    _: i32,
    other: Held<Group>,
    _: i32,
    tag: Text,
    _: Hints,
    handler: Option<Held<Errhandler>>,
    new: Out<Handle>,
) -> Result<()> {
    if own.len() == 0 || other.len() == 0 {
        return new.set(COMM_NULL);
    }
    join(&own, &other.members, tag.read()?, Slot::of(Owner::Comm, handler)?, new)
}

/// Every rank's `word`, and how many ranks the first group has.
fn poll(comm: &Comm, word: [i64; 2]) -> Result<(Vec<[i64; 2]>, usize)> {
    let (all, remote) = (&comm.cores()?.all, comm.inter()?);
    let mut words = vec![[0; 2]; all.size()];
    complete(all.allgather(&[word], &mut words))?;
    Ok((words, if remote.comes_first { remote.group.len() } else { comm.group.len() }))
}

pub(super) fn split(comm: &Comm, colour: Option<u32>, key: i32) -> Result<Option<Comm>> {
    let own = colour.map_or(-1, i64::from);
    let ((words, first), all) = (poll(comm, [own, key.into()])?, &comm.cores()?.all);
    let mut ranks: Vec<_> = (0..all.size()).filter(|&rank| words[rank][0] == own).collect();
    ranks.sort_by_key(|&rank| (rank >= first, words[rank][1]));
    let (first, place) = (
        ranks.partition_point(|&rank| rank < first),
        ranks.iter().position(|&it| it == all.rank().index()),
    );
    let colour = colour.filter(|_| (1..ranks.len()).contains(&first));
    let core = complete(all.split(colour, place.unwrap_or(0) as i32))?;
    core.map(|core| bind(core, first, &comm.group, comm.errhandler.inherit())).transpose()
}

pub(crate) fn intercomm_merge(comm: Held<Comm>, is_high: bool, new: Out<Handle>) -> Result<()> {
    comm.inter()?;
    // If both say the same, the order stays.
    let core = complete(comm.cores()?.all.split(0, i32::from(is_high)))?;
    Comm::give(core.map(|core| Comm::of(core, &comm.group, comm.errhandler.inherit())), new)
}
