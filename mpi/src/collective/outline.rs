//! What the checker needs to know of a collective.

use super::side::Side;
use super::{Access, Collective, Kind};
use crate::datatype::Data;

/// Peers are ranks among all of the core's communicator. The data only tell counts and types.
#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) sends: Vec<(usize, Data)>,
    pub(crate) receives: Vec<(usize, Data)>,
    /// A reduction's, and how many of its elements each rank gets, unless all get the same.
    pub(crate) operands: Option<Data>,
    pub(crate) counts: Option<Vec<usize>>,
    /// Those that it cannot end without, unless that is all.
    pub(crate) sources: Option<Vec<usize>>,
}

/// One of so many, if the side has any.
fn block(side: &Side, at: usize, blocks: usize) -> Option<Data> {
    match side {
        Side::Spare(_) => None,
        Side::Whole(all) => Some(Data::unchecked(0, all.count / blocks, all.datatype.clone())),
        Side::Blocks(all) => all.get(at).cloned(),
    }
}

impl Collective {
    pub(crate) fn outline(&self) -> Outline {
        let (own, size) = (self.comm.rank, self.comm.group.len());
        let (input, output) = (self.input.as_ref(), &self.output);
        let whole = |side: &Side| block(side, 0, 1);
        let each =
            |side: &Side| (0..size).filter_map(|at| Some((at, block(side, at, size)?))).collect();
        let to_all =
            |data: Option<Data>| (0..size).filter_map(|at| Some((at, data.clone()?))).collect();
        let only = |peer: usize, data: Option<Data>| Vec::from_iter(data.map(|data| (peer, data)));
        let mut outline = Outline::default();
        match self.kind {
            Kind::Barrier | Kind::InterReduction(_) => {}
            Kind::Broadcast(root) if root.index() == own => outline.sends = to_all(whole(output)),
            Kind::Broadcast(root) => outline.receives = only(root.index(), whole(output)),
            Kind::Scatter(root) | Kind::Scatterv(root) => {
                outline.sends = each(input.unwrap_or(output));
                outline.receives = only(root.index(), input.and_then(|_| whole(output)));
            }
            Kind::Gather(root) | Kind::Gatherv(root) => {
                (outline.sends, outline.receives) =
                    (only(root.index(), input.and_then(whole)), each(output));
            }
            Kind::Allgather | Kind::Allgatherv => {
                outline.sends = to_all(input.map_or_else(|| block(output, own, size), whole));
                outline.receives = each(output);
            }
            Kind::Alltoall | Kind::Alltoallv => {
                (outline.sends, outline.receives) = (each(input.unwrap_or(output)), each(output));
            }
            Kind::Sparse(_, ref steps) => {
                let edges = |side: &Side, end: usize| {
                    let peers = steps.iter().skip(end).step_by(2).zip(side.parts());
                    peers
                        .filter_map(|(peer, data)| Some((peer.as_ref()?.index(), data.clone())))
                        .collect()
                };
                (outline.sends, outline.receives) =
                    (edges(input.unwrap_or(output), 0), edges(output, 1));
            }
            _ => outline.operands = whole(input.unwrap_or(output)),
        }
        match self.kind {
            Kind::Broadcast(root) | Kind::Scatter(root) | Kind::Scatterv(root) => {
                outline.sources = Some(vec![root.index()]);
            }
            Kind::Gather(root) | Kind::Gatherv(root) | Kind::Reduce(root)
                if root.index() != own =>
            {
                outline.sources = Some(Vec::new());
            }
            Kind::ReduceScatterv(ref counts) => outline.counts = Some(counts.clone()),
            _ => {}
        }
        outline
    }

    /// Those that are not empty, and whether each is written.
    pub(crate) fn buffers(&mut self) -> impl Iterator<Item = (&mut Data, bool)> {
        let is_written = self.access != Access::Read;
        let input = self.input.iter_mut().flat_map(Side::parts_mut).map(|data| (data, false));
        let output = self.output.parts_mut().iter_mut().map(move |data| (data, is_written));
        input.chain(output).filter(|(data, _)| data.len > 0)
    }
}
