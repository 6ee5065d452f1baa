//! Ranks in a grid of any number of dimensions.

use core::ops::Deref;
use core::task::{Poll, ready};

use super::placement::place;
use super::split::{SplitEntry, Splitting};
use crate::collective::{Collective, neighbours};
use crate::operations::CommPort;
use crate::operations::{FINISHED, Turn, future};
use crate::vocabulary::Origin;
use crate::vocabulary::checksum;
use crate::{Comm, Element, Error, Operation, Rank, Result};

/// A communicator whose ranks fill a grid in row-major order: the last coordinate runs fastest. It
/// dereferences to that communicator.
///
/// ```
/// # use convoke_core::*;
/// # async fn f(world: &Comm<'_>, block: &mut [f64]) -> Result<()> {
/// let torus = world.grid(balanced_dimensions(world.size(), [0, 0])?, [true, true]).await?;
/// let [row, _] = torus.coordinates();
/// let Shift { from, to } = torus.shift(1, -(row as isize));
/// torus.sendrecv_replace(to, Tag(0), from, Tag(0), block).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Grid<'e, const D: usize> {
    comm: Comm<'e>,
    dimensions: [usize; D],
    periodic: [bool; D],
    neighbours: [[Option<Rank>; 2]; D],
}

/// This rank's partners when all move their data the same way. Past an open edge there is nobody,
/// which sends and receives accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shift {
    /// Whose data comes here.
    pub from: Option<Rank>,
    /// Where this rank's goes.
    pub to: Option<Rank>,
}

impl<'e> Comm<'e> {
    /// A collective that makes a new communicator of the same ranks, as a grid which they fill
    /// exactly. A `periodic` dimension wraps round. See also [`Gridding::reorder`].
    #[track_caller]
    pub fn grid<const D: usize>(
        &self,
        dimensions: [usize; D],
        periodic: [bool; D],
    ) -> Gridding<'_, 'e, D> {
        let mut gridding = Gridding::new(self, dimensions, periodic, (0, 0), &[]);
        let cells = dimensions.iter().fold(1, |cells: usize, &extent| cells.saturating_mul(extent));
        if cells != self.size() {
            crate::vocabulary::linking::TOPOLOGIES.link();
            gridding.splitting.executor.forbid(Error::GridSize { cells, size: self.size });
        }
        gridding
    }
}

impl<'e, const D: usize> Grid<'e, D> {
    /// The number of ranks along each dimension.
    pub fn dimensions(&self) -> [usize; D] {
        self.dimensions
    }

    /// Which dimensions wrap round.
    pub fn periodic(&self) -> [bool; D] {
        self.periodic
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; D] {
        coordinates(self.dimensions, self.rank.index())
    }

    /// Where `rank` is.
    ///
    /// # Panics
    /// If the grid has no such rank.
    #[track_caller]
    pub fn coordinates_of(&self, rank: Rank) -> [usize; D] {
        assert!(rank.0 < self.size, "there is no rank {rank} in a grid of {}", self.size);
        coordinates(self.dimensions, rank.index())
    }

    /// Who is at these coordinates. They wrap round where the grid does; past an open edge is nobody.
    pub fn rank_at(&self, coordinates: [isize; D]) -> Option<Rank> {
        let rank = (0..D).try_fold(0, |rank, axis| {
            let (at, extent) = (coordinates[axis], self.dimensions[axis] as isize);
            let exists = self.periodic[axis] || (0..extent).contains(&at);
            exists.then(|| rank * extent + at.rem_euclid(extent))
        });
        rank.map(|rank| Rank(rank as u32))
    }

    /// The partners for moving data `step` places along `dimension`: towards higher coordinates if it
    /// is positive.
    ///
    /// # Panics
    /// If the grid has no such dimension.
    #[track_caller]
    pub fn shift(&self, dimension: usize, step: isize) -> Shift {
        assert!(dimension < D, "there is no dimension {dimension} in a grid of {D}");
        let extent = self.dimensions[dimension] as isize;
        let step =
            if self.periodic[dimension] { step % extent } else { step.clamp(-extent, extent) };
        let away = |step| {
            let mut there = self.coordinates().map(|at| at as isize);
            there[dimension] += step;
            self.rank_at(there)
        };
        Shift { from: away(-step), to: away(step) }
    }

    /// A collective that cuts the grid into smaller ones, which keep the dimensions listed, in that
    /// order. Of a matrix, `[1]` gives this rank's row and `[0]` its column.
    ///
    /// # Panics
    /// If a dimension does not exist, or is listed twice.
    #[track_caller]
    pub fn sub_grid<const E: usize>(&self, kept: [usize; E]) -> Gridding<'_, 'e, E> {
        let is_new = |at: usize| kept[at] < D && !kept[..at].contains(&kept[at]);
        assert!((0..E).all(is_new), "{kept:?} are not different dimensions of a grid of {D}");
        let here = self.coordinates();
        let number = |number, axis: usize| number * self.dimensions[axis] + here[axis];
        let colour = (0..D).filter(|axis| !kept.contains(axis)).fold(0, number) as u32;
        let key = kept.into_iter().fold(0, number) as i32;
        let (dimensions, periodic) =
            (kept.map(|a| self.dimensions[a]), kept.map(|a| self.periodic[a]));
        Gridding::new(&self.comm, dimensions, periodic, (colour, key), &kept)
    }

    /// For each dimension, the lower and then the higher.
    fn neighbours(&self) -> &[Option<Rank>] {
        self.neighbours.as_flattened()
    }
}

/// # Neighbour exchange
///
/// These are collectives. A buffer with a block for each neighbour has two for each dimension in turn:
/// for the lower neighbour, then for the higher. Blocks past an open edge are left alone.
impl<const D: usize> Grid<'_, D> {
    /// Sends `input` to every neighbour, and collects theirs in `output`.
    #[track_caller]
    pub fn neighbour_allgather<'b, T: Element>(
        &'b self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'b, 'b> {
        neighbours::allgather(self, self.neighbours(), input, output)
    }

    /// Sends each neighbour its block of `input`, and collects theirs in `output`.
    #[track_caller]
    pub fn neighbour_alltoall<'b, T: Element>(
        &'b self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'b, 'b> {
        neighbours::alltoall(self, self.neighbours(), input, output)
    }
}

fn coordinates<const D: usize>(dimensions: [usize; D], mut rank: usize) -> [usize; D] {
    let mut coordinates = [0; D];
    for axis in (0..D).rev() {
        (coordinates[axis], rank) = (rank % dimensions[axis], rank / dimensions[axis]);
    }
    coordinates
}

impl<'e, const D: usize> Deref for Grid<'e, D> {
    type Target = Comm<'e>;

    fn deref(&self) -> &Comm<'e> {
        &self.comm
    }
}

/// A grid in the making, from [`Comm::grid`] or [`Grid::sub_grid`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Gridding<'c, 'e, const D: usize> {
    splitting: Splitting<'c, 'e>,
    dimensions: [usize; D],
    periodic: [bool; D],
    /// Through a pointer, so that only a program that reorders links it.
    place: Option<Placement<D>>,
    is_whole: bool,
}

type Placement<const D: usize> = fn(&[usize; D], &[bool; D], &mut [SplitEntry], &mut [u32]);

impl<'c, 'e, const D: usize> Gridding<'c, 'e, D> {
    #[track_caller]
    fn new(
        parent: &'c Comm<'e>,
        dimensions: [usize; D],
        periodic: [bool; D],
        (colour, key): (u32, i32),
        kept: &[usize],
    ) -> Self {
        let terms =
            dimensions.into_iter().chain(periodic.map(usize::from)).chain(kept.iter().copied());
        let splitting = Splitting::new(
            parent,
            parent.gather_split_entries(None, checksum(terms) | 2),
            Some(colour),
            key,
        );
        let is_whole = kept.is_empty()
            && dimensions.iter().fold(1, |n: usize, &d| n.saturating_mul(d)) == parent.size();
        Self { splitting, dimensions, periodic, place: None, is_whole }
    }

    /// Lets ranks take other places, so that neighbours are on one host where they can be. They keep
    /// their places if that would not cut fewer links, and so always on a single host. All ranks
    /// must ask for it. A sub-grid is never reordered.
    ///
    /// If the hosts have unequal numbers of ranks, the placement may not be the best possible.
    pub fn reorder(mut self) -> Self {
        if self.is_whole && self.place.replace(place).is_none() {
            self.splitting.key =
                self.port().host_of(self.splitting.parent.position_in_job.job_rank) as i32;
            self.splitting.executor.vary();
        }
        self
    }
}

impl<'c, 'e, const D: usize> Operation for Gridding<'c, 'e, D> {
    type Value = Grid<'e, D>;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.splitting.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Grid<'e, D>>> {
        let Self { dimensions, periodic, .. } = *self;
        let arrange = self.place.map(|place| {
            move |entries: &mut [SplitEntry], spare: &mut [u32]| {
                place(&dimensions, &periodic, entries, spare)
            }
        });
        let comm = ready!(self.splitting.advance_with(turn, arrange.as_ref().map(|f| f as _)))?;
        let neighbours = [[None; 2]; D];
        let mut grid = Grid { comm: comm.ok_or(FINISHED)?, dimensions, periodic, neighbours };
        grid.neighbours = core::array::from_fn(|axis| grid.shift(axis, 1)).map(|s| [s.from, s.to]);
        Poll::Ready(Ok(grid))
    }

    fn is_finished(&self) -> bool {
        self.splitting.is_finished()
    }

    fn origin(&self) -> Origin {
        self.splitting.origin()
    }
}

future!([const D: usize] Gridding<'_, '_, D>);
