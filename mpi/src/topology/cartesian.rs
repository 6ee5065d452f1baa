//! Cartesian grids, whose last dimension varies fastest.

use super::{create, lacking};
use crate::abi::*;
use crate::argument::{Array, Out};
use crate::comm::Comm;
use crate::comm::topology::{Grid, Topology};
use crate::error::{Error, Result, ensure};
use crate::group::or_undefined;
use crate::handle::Held;

impl Grid {
    fn read(comm: &Comm, len: i32, extents: Array<i32>, periodic: Array<i32>) -> Result<Self> {
        ensure!(len >= 0, ERR_DIMS, "there are {len} dimensions");
        let (extents, periodic) = (extents.read(len as usize)?, periodic.read(len as usize)?);
        ensure!(
            extents.iter().all(|extent| *extent > 0),
            ERR_DIMS,
            "the dimensions are {extents:?}"
        );
        let grid = Self(
            extents
                .iter()
                .zip(periodic)
                .map(|(extent, wraps)| (*extent as usize, *wraps != 0))
                .collect(),
        );
        ensure!(
            grid.cells() <= comm.group.len(),
            ERR_ARG,
            "{} ranks cannot fill a grid of {extents:?}",
            comm.group.len()
        );
        Ok(grid)
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology.as_deref() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(lacking("Cartesian topology")),
        }
    }

    fn cells(&self) -> usize {
        self.0.iter().fold(1, |cells, (extent, _)| cells.saturating_mul(*extent))
    }

    fn terms(&self) -> Vec<usize> {
        self.0.iter().map(|&(extent, wraps)| 2 * extent + usize::from(wraps)).chain([0]).collect()
    }

    fn coordinates(&self, rank: usize) -> impl Iterator<Item = i64> {
        self.0.iter().scan(self.cells(), move |stride, (extent, _)| {
            *stride /= extent;
            Some((rank / *stride % extent) as i64)
        })
    }

    /// None past an open edge.
    fn rank_at(&self, coordinates: impl Iterator<Item = i64>) -> Option<usize> {
        self.0.iter().zip(coordinates).try_fold(0, |rank, (&(extent, wraps), at)| {
            let within = at.rem_euclid(extent as i64);
            (wraps || within == at).then_some(rank * extent + within as usize)
        })
    }

    fn shift(&self, rank: usize, axis: usize, steps: i64) -> Option<usize> {
        self.rank_at(
            self.coordinates(rank)
                .enumerate()
                .map(|(own, at)| if own == axis { at + steps } else { at }),
        )
    }

    /// For each dimension, the lower and then the higher.
    pub(crate) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.0.len())
            .flat_map(|axis| [-1, 1].map(|steps| self.shift(rank, axis, steps)))
            .collect()
    }
}

pub(crate) fn cart_create(
    comm: Held<Comm>,
    len: i32,
    extents: Array<i32>,
    periodic: Array<i32>,
    _: bool,
    new: Out<Handle>,
) -> Result<()> {
    let grid = Grid::read(&comm, len, extents, periodic)?;
    create(&comm, grid.cells(), &grid.terms(), Topology::Cartesian(grid), new)
}

pub(crate) fn cart_map(
    comm: Held<Comm>,
    len: i32,
    extents: Array<i32>,
    periodic: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    let cells = Grid::read(&comm, len, extents, periodic)?.cells();
    rank.set(or_undefined(Some(comm.rank).filter(|rank| *rank < cells)))
}

pub(crate) fn cart_sub(comm: Held<Comm>, kept: Array<i32>, new: Out<Handle>) -> Result<()> {
    let whole = Grid::of(&comm)?;
    let kept = kept.read(whole.0.len())?;
    let grid = Grid(
        whole.0.iter().zip(kept).filter(|(_, kept)| **kept != 0).map(|(axis, _)| *axis).collect(),
    );
    let corner = whole.rank_at(
        whole.coordinates(comm.rank).zip(kept).map(|(at, kept)| if *kept == 0 { at } else { 0 }),
    );
    let made = comm.split(&grid.terms(), corner.map(|rank| rank as u32), 0)?;
    Comm::give(made.map(|made| made.with(Topology::Cartesian(grid))), new)
}

pub(crate) fn cartdim_get(comm: Held<Comm>, len: Out<i32>) -> Result<()> {
    len.set(Grid::of(&comm)?.0.len() as i32)
}

pub(crate) fn cart_get(
    comm: Held<Comm>,
    room: usize,
    extents: Array<i32>,
    periodic: Array<i32>,
    own: Array<i32>,
) -> Result<()> {
    let axes = Grid::of(&comm)?.0.iter().take(room);
    extents.write(axes.clone().map(|axis| axis.0 as i32))?;
    periodic.write(axes.map(|axis| axis.1.into()))?;
    cart_coords(comm.clone(), comm.rank as i32, room, own)
}

pub(crate) fn cart_coords(
    comm: Held<Comm>,
    rank: i32,
    room: usize,
    coordinates: Array<i32>,
) -> Result<()> {
    coordinates.write(
        Grid::of(&comm)?
            .coordinates(comm.group.check(rank, ERR_RANK)?)
            .take(room)
            .map(|at| at as i32),
    )
}

pub(crate) fn cart_rank(comm: Held<Comm>, coordinates: Array<i32>, rank: Out<i32>) -> Result<()> {
    let grid = Grid::of(&comm)?;
    let coordinates = coordinates.read(grid.0.len())?;
    let found = grid.rank_at(coordinates.iter().map(|&at| at.into()));
    rank.set(
        found.ok_or_else(|| Error::new(ERR_ARG, format!("{coordinates:?} is outside the grid")))?
            as i32,
    )
}

pub(crate) fn cart_shift(
    comm: Held<Comm>,
    axis: i32,
    steps: i64,
    source: Out<i32>,
    destination: Out<i32>,
) -> Result<()> {
    let grid = Grid::of(&comm)?;
    ensure!((axis as usize) < grid.0.len(), ERR_ARG, "the grid has no dimension {axis}");
    let [from, to] = [-steps, steps]
        .map(|steps| grid.shift(comm.rank, axis as usize, steps).map_or(PROC_NULL, |it| it as i32));
    source.set(from).and(destination.set(to))
}

pub(crate) fn dims_create(ranks: i32, len: i32, mut extents: Array<i32>) -> Result<()> {
    ensure!(ranks > 0 && len >= 0, ERR_DIMS, "there are {ranks} ranks in {len} dimensions");
    let extents = extents.open(len as usize)?;
    ensure!(extents.iter().all(|extent| *extent >= 0), ERR_DIMS, "the dimensions are {extents:?}");
    // No `int` has more than 30 factors. The last stands for all that are given.
    let (mut wanted, free) = ([1; 32], extents.iter().filter(|extent| **extent == 0).count());
    wanted[..free.min(31)].fill(0);
    wanted[31] = extents
        .iter()
        .fold(1, |cells: usize, &extent| cells.saturating_mul(extent.max(1) as usize));
    let chosen = convoke::balanced_dimensions(ranks as usize, wanted)
        .map_err(|error| Error::new(ERR_DIMS, error.to_string()))?;
    let chosen = chosen[..31].iter().chain(std::iter::repeat(&1));
    extents
        .iter_mut()
        .filter(|extent| **extent == 0)
        .zip(chosen)
        .for_each(|(extent, chosen)| *extent = *chosen as i32);
    Ok(())
}
