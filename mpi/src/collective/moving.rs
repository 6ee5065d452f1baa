//! The collectives that only move data. Between two groups, each block goes straight to its rank.

use convoke::Rank;

use super::neighbours::along;
use super::side::{Side, Spec};
use super::{Access, Collective, Kind};
use crate::abi::*;
use crate::argument::{Address, Array, Integers};
use crate::comm::Comm;
use crate::datatype::Data;
use crate::error::{Result, ensure};
use crate::handle::Held;

/// What the ranks of two groups must agree on.
#[derive(Clone, Copy)]
pub(super) enum Terms {
    Broadcast = 1,
    Scatter,
    Gather,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
}

/// A rank's part in a collective that has a root.
pub(super) enum Role {
    /// Within one group: the root, and whether this is it.
    Within(Rank, bool),
    /// Between two: the root; another of its group; or one of the other group, with the root among all ranks.
    Root,
    Idle,
    Opposite(usize),
}

#[inline]
pub(super) fn role(comm: &Comm, root: i32) -> Result<Role> {
    Ok(match (&comm.remote, root) {
        (None, _) => {
            Role::Within(Rank(comm.group.check(root, ERR_ROOT)? as u32), root as usize == comm.rank)
        }
        (_, ROOT) => Role::Root,
        (_, PROC_NULL) => Role::Idle,
        _ => Role::Opposite(comm.among_all(comm.peers().check(root, ERR_ROOT)?)),
    })
}

/// A block for each rank of the other group.
fn edges(comm: &Comm, blocks: impl IntoIterator<Item = Data>) -> Vec<(usize, Data)> {
    (0..comm.peers().len()).map(|peer| comm.among_all(peer)).zip(blocks).collect()
}

/// The `side` that has all blocks, and this rank's `own` if that is given, must agree on their length.
#[inline]
fn with_blocks(mut collective: Collective, side: &Side, own: Option<usize>) -> Result<Collective> {
    let len = match side {
        Side::Whole(all) => Some(all.len / collective.comm.group.len()),
        Side::Blocks(blocks) => Some(blocks[collective.comm.rank].len),
        Side::Spare(_) => None,
    };
    if let Some((len, own)) = len.zip(own) {
        ensure!(
            len == own,
            ERR_TRUNCATE,
            "the rank's own block has {own} bytes by one count and type, and {len} by the other"
        );
    }
    let is_equal = matches!(
        collective.kind,
        Kind::Scatter(_) | Kind::Gather(_) | Kind::Allgather | Kind::Alltoall
    );
    collective.block = len.or(own).filter(|_| is_equal);
    Ok(collective)
}

pub(crate) fn barrier(comm: Held<Comm>) -> Result<Collective> {
    Ok(Collective::new(comm, Kind::Barrier, None, Side::NONE))
}

#[inline]
pub(crate) fn bcast(
    buffer: Address,
    count: i64,
    datatype: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    let data = || Spec::Equal(buffer, count, datatype).whole(1);
    let (sends, receives) = match role(&comm, root)? {
        Role::Within(root, is_root) => {
            let (data, access) = (data()?, if is_root { Access::Read } else { Access::Written });
            let block = Some(data.len);
            return Ok(Collective {
                access,
                block,
                ..Collective::new(comm, Kind::Broadcast(root), None, Side::Whole(data))
            });
        }
        Role::Root => (edges(&comm, std::iter::repeat(data()?)), vec![]),
        Role::Idle => (vec![], vec![]),
        Role::Opposite(root) => (vec![], vec![(root, data()?)]),
    };
    along(comm, Terms::Broadcast as u32, sends, receives)
}

/// A gather, or with `is_scatter` its mirror image. `all` counts only at the root.
fn rooted(
    comm: Held<Comm>,
    own: Spec,
    all: Spec,
    root: i32,
    is_scatter: bool,
) -> Result<Collective> {
    let (root, is_root) = match role(&comm, root)? {
        Role::Within(root, is_root) => (root, is_root),
        role => {
            let at_root = if matches!(role, Role::Root) {
                edges(&comm, all.blocks(comm.peers().len())?)
            } else {
                vec![]
            };
            let opposite =
                if let Role::Opposite(root) = role { vec![(root, own.whole(1)?)] } else { vec![] };
            return match is_scatter {
                true => along(comm, Terms::Scatter as u32, at_root, opposite),
                false => along(comm, Terms::Gather as u32, opposite, at_root),
            };
        }
    };
    let kind = match (all, is_scatter) {
        (Spec::Equal(..), true) => Kind::Scatter(root),
        (Spec::Equal(..), false) => Kind::Gather(root),
        (_, true) => Kind::Scatterv(root),
        (_, false) => Kind::Gatherv(root),
    };
    let all = if is_root { all.side(comm.group.len())? } else { Side::NONE };
    let own = (!is_root || own.address() != IN_PLACE).then(|| own.whole(1)).transpose()?;
    let len = own.as_ref().map(|own| own.len);
    let collective = match (own, &all, is_scatter) {
        (Some(own), _, true) => Collective::new(comm, kind, Some(all.clone()), Side::Whole(own)),
        (Some(own), _, false) => Collective::new(comm, kind, Some(Side::Whole(own)), all.clone()),
        // The core has no such forms in place, so the root's own block is copied.
        (None, Side::Blocks(blocks), true) => {
            Collective::new(comm, kind, Some(all.clone()), Side::Spare(blocks[root.index()].len))
        }
        (None, Side::Blocks(blocks), false) => Collective::new(
            comm,
            kind,
            Some(Side::Whole(blocks[root.index()].clone())),
            all.clone(),
        ),
        (None, _, true) => {
            Collective { access: Access::Read, ..Collective::new(comm, kind, None, all.clone()) }
        }
        (None, _, false) => Collective::new(comm, kind, None, all.clone()),
    };
    with_blocks(collective, &all, len)
}

pub(crate) fn gather(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    rooted(
        comm,
        Spec::Equal(from, sent, sent_type),
        Spec::Equal(into, count, datatype),
        root,
        false,
    )
}

pub(crate) fn gatherv(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    counts: Integers,
    offsets: Integers,
    datatype: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    rooted(
        comm,
        Spec::Equal(from, sent, sent_type),
        Spec::Varied(into, counts, offsets, datatype),
        root,
        false,
    )
}

pub(crate) fn scatter(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    rooted(comm, Spec::Equal(into, count, datatype), Spec::Equal(from, sent, sent_type), root, true)
}

pub(crate) fn scatterv(
    from: Address,
    sent: Integers,
    places: Integers,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    rooted(
        comm,
        Spec::Equal(into, count, datatype),
        Spec::Varied(from, sent, places, sent_type),
        root,
        true,
    )
}

fn gather_at_all(comm: Held<Comm>, kind: Kind, own: Spec, all: Spec) -> Result<Collective> {
    if comm.remote.is_some() {
        let (sends, receives) = (
            edges(&comm, std::iter::repeat(own.whole(1)?)),
            edges(&comm, all.blocks(comm.peers().len())?),
        );
        return along(comm, Terms::Allgather as u32, sends, receives);
    }
    let (own, all) = (
        (own.address() != IN_PLACE).then(|| own.whole(1)).transpose()?,
        all.side(comm.group.len())?,
    );
    let len = own.as_ref().map(|own| own.len);
    with_blocks(Collective::new(comm, kind, own.map(Side::Whole), all.clone()), &all, len)
}

pub(crate) fn allgather(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    gather_at_all(
        comm,
        Kind::Allgather,
        Spec::Equal(from, sent, sent_type),
        Spec::Equal(into, count, datatype),
    )
}

pub(crate) fn allgatherv(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    counts: Integers,
    offsets: Integers,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    gather_at_all(
        comm,
        Kind::Allgatherv,
        Spec::Equal(from, sent, sent_type),
        Spec::Varied(into, counts, offsets, datatype),
    )
}

fn transpose(comm: Held<Comm>, kind: Kind, input: Spec, output: Spec) -> Result<Collective> {
    let size = comm.peers().len();
    if comm.remote.is_some() {
        let (sends, receives) =
            (edges(&comm, input.blocks(size)?), edges(&comm, output.blocks(size)?));
        return along(comm, Terms::Alltoall as u32, sends, receives);
    }
    let output = output.side(size)?;
    let input = match (input.address(), &kind) {
        (IN_PLACE, Kind::Alltoall) => None,
        // The two overlap, so the input is copied.
        (IN_PLACE, _) => Some(output.clone()),
        _ => Some(input.side(size)?),
    };
    let own = input.as_ref().map(|side| match side.parts() {
        [all] => all.len / size,
        blocks => blocks[comm.rank].len,
    });
    with_blocks(Collective::new(comm, kind, input, output.clone()), &output, own)
}

pub(crate) fn alltoall(
    from: Address,
    sent: i64,
    sent_type: Handle,
    into: Address,
    count: i64,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    transpose(
        comm,
        Kind::Alltoall,
        Spec::Equal(from, sent, sent_type),
        Spec::Equal(into, count, datatype),
    )
}

pub(crate) fn alltoallv(
    from: Address,
    sent: Integers,
    places: Integers,
    sent_type: Handle,
    into: Address,
    counts: Integers,
    offsets: Integers,
    datatype: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    transpose(
        comm,
        Kind::Alltoallv,
        Spec::Varied(from, sent, places, sent_type),
        Spec::Varied(into, counts, offsets, datatype),
    )
}

pub(crate) fn alltoallw(
    from: Address,
    sent: Integers,
    places: Integers,
    sent_types: Array<Handle>,
    into: Address,
    counts: Integers,
    offsets: Integers,
    types: Array<Handle>,
    comm: Held<Comm>,
) -> Result<Collective> {
    transpose(
        comm,
        Kind::Alltoallv,
        Spec::Mixed(from, sent, places, sent_types),
        Spec::Mixed(into, counts, offsets, types),
    )
}
