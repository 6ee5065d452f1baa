//! Scattering and gathering views: a `scatterv` or `gatherv` on a scratch block.

use crate::vocabulary::Block;
use core::task::{Poll, ready};

use super::builder::Side::{Input, Output};
use super::builder::{Builder, Side};
use super::executor::Executor;
use super::shape::{Blocks, Shape};
use super::{gather, scatter};
use crate::operations::CommPort;
use crate::operations::{Turn, future};
use crate::vocabulary::Kind;
use crate::vocabulary::Origin;
use crate::vocabulary::element::{elements, elements_mut};
use crate::{Comm, Element, Operation, Rank, Result, View, ViewMut};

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
        let count = |rank| tile(rank).len();
        let (mut builder, all) =
            self.tiled::<T>(Kind::Scatterv, root, (Input, &count), output.len());
        let executor = builder.executor(scatter::choose_uneven);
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
        let count = |rank| tile(rank).len();
        let (mut builder, all) =
            self.tiled::<T>(Kind::Gatherv, root, (Output, &count), input.len());
        let executor = builder.executor(gather::choose_uneven);
        Tiling { executor, all, ends: Ends::Gather(input, tile), block: None }
    }

    /// Also returns the ranks whose tiles are here, and their elements.
    fn tiled<'b, T: Element>(
        &self,
        kind: Kind,
        root: Rank,
        (side, count): (Side, &dyn Fn(Rank) -> usize),
        own: usize,
    ) -> (Builder<'_, 'b>, (u32, usize)) {
        let ranks = if self.rank == root { self.size } else { 0 };
        let all = (0..ranks).map(Rank).map(count).sum();
        let (lens, other) = if side == Input { ([all, own], Output) } else { ([own, all], Input) };
        let mut builder = Builder::staged(self, kind, T::TYPE, lens);
        builder.root(root).at_root(|builder| builder.len(other, count(root)));
        (builder, (ranks, all))
    }
}

/// The root keeps the counts of so many tiles on the stack, since a board's scratch block may have room
/// for just the tiles. More go in the block.
const FEW_TILES: usize = 64;

/// A collective made by [`Comm::scatter_views`] or [`Comm::gather_views`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Tiling<'c, 'b, T, const D: usize, const E: usize> {
    executor: Executor<'c, 'b>,
    all: (u32, usize),
    ends: Ends<'b, T, D, E>,
    /// All tiles, this rank's own, and then the tiles' counts if they are many.
    block: Option<Block<'c>>,
}

enum Ends<'b, T, const D: usize, const E: usize> {
    Scatter(&'b dyn Fn(Rank) -> View<'b, T, D>, ViewMut<'b, T, E>),
    Gather(View<'b, T, E>, &'b dyn Fn(Rank) -> ViewMut<'b, T, D>),
}

impl<T: Element, const D: usize, const E: usize> Ends<'_, T, D, E> {
    fn count_tiles(&self, counts: &mut [usize]) {
        for (rank, count) in (0..).map(Rank).zip(counts) {
            *count = match self {
                Self::Scatter(tile, _) => tile(rank).len(),
                Self::Gather(_, tile) => tile(rank).len(),
            };
        }
    }
}

impl<'c, T: Element, const D: usize, const E: usize> Tiling<'c, '_, T, D, E> {
    /// The bytes of the block that hold elements.
    fn data_len(&self) -> usize {
        let own = match self.ends {
            Ends::Scatter(_, output) => output.len(),
            Ends::Gather(input, _) => input.len(),
        };
        self.all.1.saturating_add(own).saturating_mul(size_of::<T>())
    }

    fn pack(&self) -> Result<Block<'c>> {
        let ((ranks, all), data) = (self.all, self.data_len());
        let listed = if ranks as usize > FEW_TILES { ranks as usize } else { 0 };
        let len = match listed {
            0 => data,
            _ => data
                .div_ceil(size_of::<usize>())
                .saturating_add(listed)
                .saturating_mul(size_of::<usize>()),
        };
        let mut block = self.port().lend(len)?;
        self.ends.count_tiles(elements_mut(&mut block[len - listed * size_of::<usize>()..]));
        let mut rest = elements_mut(&mut block[..data]);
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
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.executor.endpoint()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let block =
            self.block.take().map_or_else(|| self.executor.ready().and_then(|()| self.pack()), Ok);
        let (ranks, len) = (self.all.0 as usize, self.data_len());
        let block = self.block.insert(block.map_err(|error| self.executor.refuse(error))?);
        let ((data, rest), mut few) = (block.split_at_mut(len), [0; FEW_TILES]);
        // The executor gets the counts and not the caller's closure, which need not be `Sync`.
        let blocks = Blocks::Counted(if ranks <= FEW_TILES {
            self.ends.count_tiles(&mut few[..ranks]);
            &few[..ranks]
        } else {
            elements(&rest[rest.len() - ranks * size_of::<usize>()..])
        });
        let (all, own) = data.split_at_mut(self.all.1 * size_of::<T>());
        let (input, output) = match self.ends {
            Ends::Scatter(..) => (all, own),
            Ends::Gather(..) => (own, all),
        };
        let reshape = |shape| Shape { input_blocks: blocks, output_blocks: blocks, ..shape };
        let outcome = ready!(self.executor.advance_reshaped(turn, input, output, reshape));
        let block = self.block.take();
        let data = &block.as_deref().unwrap_or_default()[..len];
        Poll::Ready(outcome.map(|()| self.unpack(elements(data))))
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }

    fn origin(&self) -> Origin {
        self.executor.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.executor.take_tested()
    }
}

future!([T: Element, const D: usize, const E: usize] Tiling<'_, '_, T, D, E>);
