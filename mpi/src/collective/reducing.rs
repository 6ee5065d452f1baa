//! The reductions.

use super::inter_reduction::{InterReduction, Spread};
use super::moving::{Role, Terms, role};
use super::side::Side;
use super::{Access, Collective, Kind};
use crate::abi::{Handle, IN_PLACE};
use crate::argument::{Address, Integers, count};
use crate::comm::Comm;
use crate::datatype::{Data, Datatype};
use crate::error::Result;
use crate::handle::{Held, Object};
use crate::op::{Op, Reducer};

/// What all of a reduction's buffers have.
struct Operands {
    datatype: Held<Datatype>,
    reducer: Reducer,
}

impl Operands {
    #[inline(always)]
    fn new(handle: Handle, op: Handle) -> Result<Self> {
        let datatype = Datatype::find(handle)?;
        Ok(Self { reducer: Reducer::new(&*Op::find(op)?, handle, &datatype)?, datatype })
    }

    #[inline(always)]
    fn side(&self, buffer: Address, count: usize) -> Result<Side> {
        Data::new(buffer, count, self.datatype.clone()).map(Side::Whole)
    }

    #[inline(always)]
    fn input(&self, buffer: Address, count: usize) -> Result<Option<Side>> {
        (buffer.0 != IN_PLACE).then(|| self.side(buffer, count)).transpose()
    }

    #[inline(always)]
    fn of(self, comm: Held<Comm>, kind: Kind, input: Option<Side>, output: Side) -> Collective {
        Collective { reducer: Some(self.reducer), ..Collective::new(comm, kind, input, output) }
    }
}

/// Each group's result goes to the other's first rank.
fn both_ways(comm: &Comm, terms: Terms, spread: Spread) -> Kind {
    let leader = Some(comm.among_all(0)).filter(|_| comm.rank == 0);
    Kind::InterReduction(Box::new(InterReduction {
        terms,
        contributes: true,
        to: leader,
        from: leader,
        spread,
    }))
}

pub(crate) fn reduce(
    from: Address,
    into: Address,
    len: i64,
    datatype: Handle,
    op: Handle,
    root: i32,
    comm: Held<Comm>,
) -> Result<Collective> {
    let inter_reduction = |contributes, to, from| {
        Kind::InterReduction(Box::new(InterReduction {
            terms: Terms::Reduce,
            contributes,
            to,
            from,
            spread: Spread::None,
        }))
    };
    let role = role(&comm, root)?;
    if let Role::Idle = role {
        return Ok(Collective::new(
            comm,
            inter_reduction(false, None, None),
            Some(Side::NONE),
            Side::NONE,
        ));
    }
    let (own, len) = (Operands::new(datatype, op)?, count(len)?);
    let (kind, input, output) = match role {
        Role::Within(root, true) => {
            (Kind::Reduce(root), own.input(from, len)?, own.side(into, len)?)
        }
        Role::Within(root, false) => (Kind::Reduce(root), Some(own.side(from, len)?), Side::NONE),
        Role::Opposite(root) => (
            inter_reduction(true, Some(root).filter(|_| comm.rank == 0), None),
            Some(own.side(from, len)?),
            Side::NONE,
        ),
        _ => (
            inter_reduction(false, None, Some(comm.among_all(0))),
            Some(Side::NONE),
            own.side(into, len)?,
        ),
    };
    Ok(own.of(comm, kind, input, output))
}

#[inline]
pub(crate) fn allreduce(
    from: Address,
    into: Address,
    len: usize,
    datatype: Handle,
    op: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    let own = Operands::new(datatype, op)?;
    let (kind, input) = match comm.remote {
        None => (Kind::Allreduce, own.input(from, len)?),
        Some(_) => {
            (both_ways(&comm, Terms::Allreduce, Spread::Broadcast), Some(own.side(from, len)?))
        }
    };
    let output = own.side(into, len)?;
    Ok(own.of(comm, kind, input, output))
}

fn scatter(
    from: Address,
    into: Address,
    counts: Vec<usize>,
    own: Operands,
    are_equal: bool,
    comm: Held<Comm>,
) -> Result<Collective> {
    let total = counts.iter().fold(0, |total: usize, count| total.saturating_add(*count));
    // In place the two overlap, so the output is a copy until the end.
    let (input, output) = (
        own.side(if from.0 == IN_PLACE { into } else { from }, total)?,
        own.side(into, counts[comm.rank])?,
    );
    let lens = counts.into_iter().map(|count| count * own.datatype.size());
    let kind = match comm.remote {
        None if are_equal => Kind::ReduceScatter,
        None => Kind::ReduceScatterv(lens.map(|len| len / own.reducer.width).collect()),
        Some(_) => both_ways(&comm, Terms::ReduceScatter, Spread::Scatter(lens.collect())),
    };
    Ok(own.of(comm, kind, Some(input), output))
}

pub(crate) fn reduce_scatter(
    from: Address,
    into: Address,
    counts: Integers,
    datatype: Handle,
    op: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    scatter(from, into, counts.counts(comm.group.len())?, Operands::new(datatype, op)?, false, comm)
}

pub(crate) fn reduce_scatter_block(
    from: Address,
    into: Address,
    len: usize,
    datatype: Handle,
    op: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    scatter(from, into, vec![len; comm.group.len()], Operands::new(datatype, op)?, true, comm)
}

pub(crate) fn scan(
    from: Address,
    into: Address,
    len: usize,
    datatype: Handle,
    op: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    comm.intra()?;
    let own = Operands::new(datatype, op)?;
    let (input, output) = (own.input(from, len)?, own.side(into, len)?);
    Ok(own.of(comm, Kind::Scan, input, output))
}

pub(crate) fn exscan(
    from: Address,
    into: Address,
    len: usize,
    datatype: Handle,
    op: Handle,
    comm: Held<Comm>,
) -> Result<Collective> {
    comm.intra()?;
    let (own, is_first) = (Operands::new(datatype, op)?, comm.rank == 0);
    let input = own.input(from, len)?;
    // The first rank gets nothing, and may give no buffer for it.
    let output = if is_first && input.is_some() {
        Side::Spare(len * own.datatype.size())
    } else {
        own.side(into, len)?
    };
    let collective = own.of(comm, Kind::Exscan, input, output);
    Ok(if is_first { Collective { access: Access::Read, ..collective } } else { collective })
}
