//! Scattering and gathering views: a `scatterv` or `gatherv` on a scratch block.

use core::cell::RefMut;
use core::task::{Poll, ready};

use super::call::Kind;
use super::executor::Executor;
use super::request::Side::{Input, Output};
use super::request::{Request, Side};
use super::shape::Counts;
use super::{gather, scatter};
use crate::element::{elements, elements_mut};
use crate::endpoint::Endpoint;
use crate::operation::{Turn, future};
use crate::{Comm, Element, Error, Operation, Rank, Result, View, ViewMut};

/// # Collectives of views
///
/// These match [`scatterv`](Self::scatterv) and [`gatherv`](Self::gatherv), which other ranks may call
/// instead. `tile` is called only at the root, which packs all tiles and its own in one scratch block.
impl Comm<'_> {
    /// Gives each rank its `tile` of the root's array, in `output`.
    #[track_caller]
    pub fn scatter_views<'b, T: Element, const D: usize, const E: usize>(
        &self,
        root: Rank,
        tile: &'b impl Fn(Rank) -> View<'b, T, D>,
        output: ViewMut<'b, T, E>,
    ) -> Tiling<'_, 'b, T, D, E> {
        let (request, all) = self.tiled::<T>(Kind::Scatterv, root, (Input, tile), output.len());
        let executor = request.executor(scatter::choose_uneven);
        Tiling { executor, all, ends: Ends::Scatter(tile, output), block: None }
    }

    /// Collects each rank's `input` in its `tile` of the root's array.
    #[track_caller]
    pub fn gather_views<'b, T: Element, const D: usize, const E: usize>(
        &self,
        root: Rank,
        input: impl Into<View<'b, T, E>>,
        tile: &'b impl Fn(Rank) -> ViewMut<'b, T, D>,
    ) -> Tiling<'_, 'b, T, D, E> {
        let input = input.into();
        let (request, all) = self.tiled::<T>(Kind::Gatherv, root, (Output, tile), input.len());
        let executor = request.executor(gather::choose_uneven);
        Tiling { executor, all, ends: Ends::Gather(input, tile), block: None }
    }

    /// Also returns the ranks whose tiles are here, and their elements.
    fn tiled<'b, T: Element>(
        &self,
        kind: Kind,
        root: Rank,
        (side, counts): (Side, &'b dyn Counts),
        own: usize,
    ) -> (Request<'_, 'b>, (u32, usize)) {
        let ranks = if self.rank == root { self.size } else { 0 };
        let all = (0..ranks as usize).map(|rank| counts.of(rank)).sum();
        let lens = if side == Input { [all, own] } else { [own, all] };
        let request = Request::staged(self, kind, T::TYPE, lens).root(root);
        (request.at_root(|request| request.tiles(side, counts).own_block(side)), (ranks, all))
    }
}

pub(crate) trait Tile {
    fn count(&self) -> usize;
}

impl<T, const D: usize> Tile for View<'_, T, D> {
    fn count(&self) -> usize {
        self.len()
    }
}

impl<T, const D: usize> Tile for ViewMut<'_, T, D> {
    fn count(&self) -> usize {
        self.len()
    }
}

impl<F: Fn(Rank) -> V, V: Tile> Counts for F {
    fn of(&self, rank: usize) -> usize {
        self(Rank(rank as u32)).count()
    }
}

/// A collective made by [`Comm::scatter_views`] or [`Comm::gather_views`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Tiling<'c, 'b, T, const D: usize, const E: usize> {
    executor: Executor<'c, 'b>,
    all: (u32, usize),
    ends: Ends<'b, T, D, E>,
    /// All tiles, and then this rank's own.
    block: Option<RefMut<'c, [u8]>>,
}

enum Ends<'b, T, const D: usize, const E: usize> {
    Scatter(&'b dyn Fn(Rank) -> View<'b, T, D>, ViewMut<'b, T, E>),
    Gather(View<'b, T, E>, &'b dyn Fn(Rank) -> ViewMut<'b, T, D>),
}

impl<'c, T: Element, const D: usize, const E: usize> Tiling<'c, '_, T, D, E> {
    fn pack(&self) -> Result<RefMut<'c, [u8]>> {
        let (ranks, all) = self.all;
        let own = match self.ends {
            Ends::Scatter(_, output) => output.len(),
            Ends::Gather(input, _) => input.len(),
        };
        let len = all.saturating_add(own).saturating_mul(size_of::<T>());
        let mut block = self.port().blocks().lend(len).map_err(Error::Exhausted)?;
        let mut rest = elements_mut(&mut block);
        match self.ends {
            Ends::Scatter(tile, _) => (0..ranks).map(Rank).map(tile).for_each(|tile| {
                tile.copy_to(rest.split_off_mut(..tile.len()).unwrap_or_default());
            }),
            Ends::Gather(input, _) => input.copy_to(&mut rest[all..]),
        }
        Ok(block)
    }

    fn unpack(&self, mut packed: &[T]) {
        match self.ends {
            Ends::Scatter(_, output) => output.copy_from(&packed[self.all.1..]),
            Ends::Gather(_, tile) => (0..self.all.0).map(Rank).map(tile).for_each(|tile| {
                tile.copy_from(packed.split_off(..tile.len()).unwrap_or_default());
            }),
        }
    }
}

impl<'c, T: Element, const D: usize, const E: usize> Operation for Tiling<'c, '_, T, D, E> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.executor.endpoint()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let block =
            self.block.take().map_or_else(|| self.executor.ready().and_then(|()| self.pack()), Ok);
        let block = self.block.insert(block.map_err(|error| self.executor.refuse(error))?);
        let (all, own) = block.split_at_mut(self.all.1 * size_of::<T>());
        let outcome = ready!(match self.ends {
            Ends::Scatter(..) => self.executor.advance(turn, all, own),
            Ends::Gather(..) => self.executor.advance(turn, own, all),
        });
        let block = self.block.take();
        Poll::Ready(outcome.map(|()| self.unpack(elements(block.as_deref().unwrap_or_default()))))
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }
}

future!([T: Element, const D: usize, const E: usize] Tiling<'_, '_, T, D, E>);
