//! The `v` collectives, for blocks that lie anywhere in their buffers.
//!
//! Peers cannot tell them from the forms with counts: the call, the algorithm and the messages are
//! the same.

mod operation;
mod ranges;

use core::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

pub use self::operation::Placing;
use self::operation::Target;
use self::ranges::{check_apart, check_within};
use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::{allgather, alltoall, gather, scatter};
use crate::vocabulary::Kind;
use crate::{Comm, Element, ElementType, Error, Rank, Result};

/// # Collectives with displacements
///
/// In the forms that end in `_at`, a range of the buffer for each rank says where its block lies. The
/// blocks may be in any order, and what lies between them stays as it is. Each rank has ranges of its
/// own, or calls the form with counts: only the blocks' lengths must agree.
///
/// Blocks of an input may overlap. If those of an output do, or a range is not within its buffer, the
/// call fails before anything is sent.
///
/// ```
/// # use convoke_core::{Comm, Rank, Result};
/// /// Each of three ranks gets two cells of the rod, and one more on either side.
/// async fn deal(world: &Comm<'_>, rod: &[f64; 8]) -> Result<[f64; 4]> {
///     let mut mine = [0.0; 4];
///     world.scatterv_at(Rank(0), rod, &[0..4, 2..6, 4..8], &mut mine).await?;
///     Ok(mine)
/// }
/// ```
impl Comm<'_> {
    /// A [`scatterv`](Self::scatterv) that gives rank r the root's `input[blocks[r]]`. Only the root's
    /// `input` and `blocks` are used.
    #[track_caller]
    pub fn scatterv_at<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        blocks: &'b [Range<usize>],
        output: &'b mut [T],
    ) -> Placing<'_, 'b> {
        self.scatter_placed(T::TYPE, root, cast_slice(input), blocks, cast_slice_mut(output))
    }

    /// A [`gatherv`](Self::gatherv) that puts rank r's `input` in the root's `output[blocks[r]]`. Only
    /// the root's `output` and `blocks` are used.
    #[track_caller]
    pub fn gatherv_at<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        output: &'b mut [T],
        blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        self.gather_placed(T::TYPE, root, cast_slice(input), cast_slice_mut(output), blocks)
    }

    /// An [`allgatherv`](Self::allgatherv) that puts rank r's `input` in `output[blocks[r]]`.
    ///
    /// If the blocks are short, or some rank has few connections, several travel as one message, and a
    /// scratch block holds them meanwhile. If none is free or long enough, `output` is rearranged to make
    /// room, which takes longer, and put back when the operation ends, fails or is dropped.
    #[track_caller]
    pub fn allgatherv_at<'b, T: Element>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        self.allgather_placed(T::TYPE, Some(cast_slice(input)), cast_slice_mut(output), blocks)
    }

    /// An [`allgatherv_at`](Self::allgatherv_at) in which `data` holds this rank's block in its place.
    #[track_caller]
    pub fn allgatherv_in_place_at<'b, T: Element>(
        &self,
        data: &'b mut [T],
        blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        self.allgather_placed(T::TYPE, None, cast_slice_mut(data), blocks)
    }

    /// An [`alltoallv`](Self::alltoallv) that sends `input[input_blocks[r]]` to rank r, and puts what
    /// that sends in `output[output_blocks[r]]`.
    #[track_caller]
    pub fn alltoallv_at<'b, T: Element>(
        &self,
        input: &'b [T],
        input_blocks: &'b [Range<usize>],
        output: &'b mut [T],
        output_blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        let (input, output) = (cast_slice(input), cast_slice_mut(output));
        self.alltoall_placed(T::TYPE, (input, input_blocks), output, output_blocks)
    }
}

/// The same on bytes, which are whole elements.
impl Comm<'_> {
    #[track_caller]
    pub(super) fn scatter_placed<'b>(
        &self,
        element: ElementType,
        root: Rank,
        input: &'b [u8],
        blocks: &'b [Range<usize>],
        output: &'b mut [u8],
    ) -> Placing<'_, 'b> {
        let lens = [input.len(), output.len()].map(|len| len / element.size());
        let mut builder = Builder::staged(self, Kind::Scatterv, element, lens);
        builder.root(root).at_root(|builder| {
            builder
                .provided(check_within(blocks, self.size(), "`input`", lens[0]))
                .len(Output, self.own_len(blocks))
        });
        let target = Target::new(output, &[], element.size());
        Placing::new(builder.executor(scatter::choose_uneven), input, blocks, target)
    }

    #[track_caller]
    pub(super) fn gather_placed<'b>(
        &self,
        element: ElementType,
        root: Rank,
        input: &'b [u8],
        output: &'b mut [u8],
        blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        let lens = [input.len(), output.len()].map(|len| len / element.size());
        let mut builder = Builder::staged(self, Kind::Gatherv, element, lens);
        builder.root(root).at_root(|builder| {
            builder
                .provided(self.check_output(blocks, "`output`", lens[1]))
                .len(Input, self.own_len(blocks))
        });
        let target = Target::new(output, blocks, element.size());
        Placing::new(builder.executor(gather::choose_uneven), input, &[], target)
    }

    #[track_caller]
    pub(super) fn alltoall_placed<'b>(
        &self,
        element: ElementType,
        (input, input_blocks): (&'b [u8], &'b [Range<usize>]),
        output: &'b mut [u8],
        output_blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        let lens = [input.len(), output.len()].map(|len| len / element.size());
        let (found, expected) = (self.own_len(input_blocks), self.own_len(output_blocks));
        let argument = "the block that this rank sends itself";
        let own =
            (found == expected).then_some(()).ok_or(Error::Length { argument, found, expected });
        let executor = Builder::staged(self, Kind::Alltoallv, element, lens)
            .provided(check_within(input_blocks, self.size(), "`input`", lens[0]))
            .provided(self.check_output(output_blocks, "`output`", lens[1]))
            .provided(own)
            .executor(alltoall::choose_uneven);
        let target = Target::new(output, output_blocks, element.size());
        Placing::new(executor, input, input_blocks, target)
    }

    /// With no `input`, it is in place.
    #[track_caller]
    pub(super) fn allgather_placed<'b>(
        &self,
        element: ElementType,
        input: Option<&'b [u8]>,
        output: &'b mut [u8],
        blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        let (counts, own, width) =
            (blocks.iter().map(Range::len), self.own_len(blocks), element.size());
        // The algorithm is chosen by the blocks' total, which all ranks share, and not by the buffer.
        let total = counts.clone().fold(0, usize::saturating_add);
        let lens = [input.map_or(own, |input| input.len() / width), total];
        let argument = if input.is_some() { "`output`" } else { "`data`" };
        let mut builder = Builder::staged(self, Kind::Allgatherv, element, lens);
        builder
            .provided(self.check_output(blocks, argument, output.len() / width))
            .agreed(Output, counts)
            .len(Input, own);
        let is_joined = builder.ask(allgather::joins_blocks);
        let target = Target::new(output, blocks, width);
        Placing::new(builder.executor(allgather::choose), input.unwrap_or_default(), &[], target)
            .for_allgather(is_joined, input.is_none())
    }

    /// See [`sparse`](super::sparse). There is a block on either side for each step.
    #[cfg(feature = "std")]
    pub(super) fn sparse_placed<'b>(
        &self,
        element: ElementType,
        (terms, steps): (u32, &'b [Option<Rank>]),
        (input, input_blocks): (&'b [u8], &'b [Range<usize>]),
        output: &'b mut [u8],
        output_blocks: &'b [Range<usize>],
    ) -> Placing<'_, 'b> {
        let lens = [input.len(), output.len()].map(|len| len / element.size());
        let executor = Builder::staged(self, Kind::Sparse, element, lens)
            .terms(terms)
            .neighbours(steps)
            .provided(check_within(input_blocks, steps.len() / 2, "`input`", lens[0]))
            .provided(check_within(output_blocks, steps.len() / 2, "`output`", lens[1]))
            .executor(|_| super::sparse::plan);
        let target = Target::new(output, output_blocks, element.size());
        Placing::new(executor, input, input_blocks, target)
    }

    fn check_output(
        &self,
        blocks: &[Range<usize>],
        argument: &'static str,
        len: usize,
    ) -> Result<()> {
        check_within(blocks, self.size(), argument, len).and_then(|()| check_apart(blocks))
    }

    fn own_len(&self, blocks: &[Range<usize>]) -> usize {
        blocks.get(self.rank.index()).map_or(0, Range::len)
    }
}
