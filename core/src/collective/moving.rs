//! The methods of [`Comm`] that start a collective which only moves data.

use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::{Collective, Executor, allgather, alltoall, barrier, broadcast, gather, scatter};
use crate::vocabulary::Kind;
use crate::{Comm, Element, Rank};

/// # Collectives
///
/// Every rank must start the same collectives in the same order. Ranks that disagree on a
/// collective's kind, root, count, element type or built-in operator get
/// [`Error::Mismatch`](crate::Error::Mismatch), at the latest when the job ends.
///
/// A buffer with a block for each rank holds them in rank order, with no gaps. In the forms that
/// end in `v`, `counts` gives each block's length. Those that end in `_at`, such as
/// [`gatherv_at`](Self::gatherv_at), let the blocks lie anywhere.
impl Comm<'_> {
    /// Completes when every rank has started it.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn barrier(&self) -> Collective<'_, 'static> {
        Builder::new::<u8>(self, Kind::Barrier, &[], &mut []).run(barrier::choose)
    }

    /// Copies the root's `data` to every other rank's.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn broadcast<'b, T: Element>(&self, root: Rank, data: &'b mut [T]) -> Collective<'_, 'b> {
        let (count, choose) = (data.len(), broadcast::choose(size_of_val(data)));
        Builder::in_place(self, Kind::Broadcast, data).root(root).count(count).run(choose)
    }

    /// Copies the root's `data` to that of the `ranks`, among which the root may be. They and the
    /// root call it with the same list. The others need not, and are done at once if they do.
    ///
    /// It does not count among the communicator's collectives, and its failure poisons none. But
    /// once it has failed or been cancelled, the same root and list cannot be used again.
    #[track_caller]
    pub fn multicast<'b, T: Element>(
        &self,
        root: Rank,
        ranks: &'b [Rank],
        data: &'b mut [T],
    ) -> Collective<'_, 'b> {
        let (count, choose) = (data.len(), broadcast::choose(size_of_val(data)));
        Builder::in_place(self, Kind::Multicast, data)
            .among(Some(root), ranks)
            .count(count)
            .run(choose)
    }

    /// Gives each rank its block of the root's `input`. Other ranks' `input` is ignored.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn scatter<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'_, 'b> {
        let count = output.len();
        Builder::new(self, Kind::Scatter, input, output)
            .root(root)
            .count(count)
            .at_root(|builder| builder.equal_blocks(Input))
            .run(scatter::choose)
    }

    /// A [`scatter`](Self::scatter) in which the root's `data` holds every block and stays as it
    /// is. Every other rank's `data` is for its own block.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn scatter_in_place<'b, T: Element>(
        &self,
        root: Rank,
        data: &'b mut [T],
    ) -> Collective<'_, 'b> {
        let count = self.block_count_at(root, data.len());
        Builder::in_place(self, Kind::Scatter, data)
            .root(root)
            .count(count)
            .at_root(|builder| builder.equal_blocks(Input).own_block(Input))
            .run(scatter::choose)
    }

    /// A [`scatter`](Self::scatter) with a count for each rank. Only the root's `input` and
    /// `counts` are used; each rank's `output` has exactly its own count.
    #[track_caller]
    pub fn scatterv<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        counts: &'b [usize],
        output: &'b mut [T],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Scatterv, input, output)
            .root(root)
            .at_root(|builder| builder.counted_blocks(Input, counts).own_block(Input))
            .run(scatter::choose_uneven)
    }

    /// Collects every rank's `input` in the root's `output`. Other ranks' `output` is ignored.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn gather<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Gather, input, output)
            .root(root)
            .count(input.len())
            .at_root(|builder| builder.equal_blocks(Output))
            .run(gather::choose)
    }

    /// A [`gather`](Self::gather) in which the root's `data` is for every block, and holds its
    /// own already. Every other rank's `data` is its own block.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn gather_in_place<'b, T: Element>(
        &self,
        root: Rank,
        data: &'b mut [T],
    ) -> Collective<'_, 'b> {
        let count = self.block_count_at(root, data.len());
        Builder::in_place(self, Kind::Gather, data)
            .root(root)
            .count(count)
            .at_root(|builder| builder.equal_blocks(Output).own_block(Output))
            .run(gather::choose)
    }

    /// A [`gather`](Self::gather) with a count for each rank. Only the root's `output` and
    /// `counts` are used.
    #[track_caller]
    pub fn gatherv<'b, T: Element>(
        &self,
        root: Rank,
        input: &'b [T],
        output: &'b mut [T],
        counts: &'b [usize],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Gatherv, input, output)
            .root(root)
            .at_root(|builder| builder.counted_blocks(Output, counts).own_block(Output))
            .run(gather::choose_uneven)
    }

    /// Collects every rank's `input` in every rank's `output`.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn allgather<'b, T: Element>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Allgather, input, output)
            .count(input.len())
            .equal_blocks(Output)
            .run(allgather::choose)
    }

    /// An [`allgather`](Self::allgather) in which `data` holds this rank's block in its place.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn allgather_in_place<'b, T: Element>(&self, data: &'b mut [T]) -> Collective<'_, 'b> {
        let count = data.len().div_ceil(self.size());
        Builder::in_place(self, Kind::Allgather, data)
            .count(count)
            .equal_blocks(Output)
            .own_block(Output)
            .run(allgather::choose)
    }

    /// An [`allgather`](Self::allgather) with a count for each rank, which all ranks give.
    #[track_caller]
    pub fn allgatherv<'b, T: Element>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        counts: &'b [usize],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Allgatherv, input, output)
            .shared_counts(Output, counts)
            .own_block(Output)
            .run(allgather::choose)
    }

    /// An [`allgatherv`](Self::allgatherv) in which `data` holds this rank's block in its place.
    #[track_caller]
    pub fn allgatherv_in_place<'b, T: Element>(
        &self,
        data: &'b mut [T],
        counts: &'b [usize],
    ) -> Collective<'_, 'b> {
        Builder::in_place(self, Kind::Allgatherv, data)
            .shared_counts(Output, counts)
            .own_block(Output)
            .run(allgather::choose)
    }

    /// Sends block j of rank i's `input` to block i of rank j's `output`.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn alltoall<'b, T: Element>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Alltoall, input, output)
            .count(input.len().div_ceil(self.size()))
            .equal_blocks(Input)
            .equal_blocks(Output)
            .run(alltoall::choose)
    }

    /// An [`alltoall`](Self::alltoall) within one buffer. All ranks must use this form.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn alltoall_in_place<'b, T: Element>(&self, data: &'b mut [T]) -> Collective<'_, 'b> {
        let count = data.len().div_ceil(self.size());
        Builder::in_place(self, Kind::AlltoallInPlace, data)
            .count(count)
            .equal_blocks(Output)
            .run(alltoall::choose_in_place)
    }

    /// An [`alltoall`](Self::alltoall) with a count for each block that this rank sends, and for
    /// each that it receives.
    #[track_caller]
    pub fn alltoallv<'b, T: Element>(
        &self,
        input: &'b [T],
        input_counts: &'b [usize],
        output: &'b mut [T],
        output_counts: &'b [usize],
    ) -> Collective<'_, 'b> {
        Builder::new(self, Kind::Alltoallv, input, output)
            .counted_blocks(Input, input_counts)
            .counted_blocks(Output, output_counts)
            .own_blocks_agree()
            .run(alltoall::choose_uneven)
    }

    /// The allgather by which a communicator is made, of all ranks or of those `listed`.
    #[track_caller]
    pub(crate) fn gather_split_entries<'c>(
        &'c self,
        listed: Option<&'c [Rank]>,
        terms: u32,
    ) -> Executor<'c, 'c> {
        let mut builder = Builder::staged(self, Kind::Split, <[u32; 4]>::TYPE, [0, 0]);
        if let Some(listed) = listed {
            builder.among(None, listed);
        }
        builder.poll(terms).executor(allgather::choose)
    }

    /// The allgather by which a window or a shared memory is opened.
    #[track_caller]
    pub(crate) fn reports(&self, kind: Kind, terms: u32) -> Executor<'_, '_> {
        Builder::staged(self, kind, <[u64; 2]>::TYPE, [0, 0])
            .poll(terms)
            .executor(allgather::choose)
    }

    /// The length of a block, from a buffer that holds all blocks at `root` and one elsewhere.
    fn block_count_at(&self, root: Rank, len: usize) -> usize {
        if self.rank == root { len.div_ceil(self.size()) } else { len }
    }
}
