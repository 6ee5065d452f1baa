//! The methods of [`Comm`] that start a reduction.

use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::{Reduction, allreduce, reduce, reduce_scatter, scan};
use crate::vocabulary::Kind;
use crate::{Comm, Element, Min, Operator, Rank};

/// # Reductions
///
/// These collectives combine the ranks' slices element by element. They work in place, and the
/// forms that end in `_into` leave their input alone; ranks may mix the two.
///
/// The order is pinned: adjacent pairs combine level by level, the lower rank on the left, and an
/// odd one is carried up. Five ranks give `((a ⊕ b) ⊕ (c ⊕ d)) ⊕ e`. So for a given number of
/// ranks and input, the result has the same bits on every rank, run and transport.
impl Comm<'_> {
    /// Combines every rank's `data` in the root's. Other ranks' stays as it is.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn reduce<'b, T: Element, O: Operator<T>>(
        &self,
        root: Rank,
        data: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        let count = data.len();
        Builder::in_place(self, Kind::Reduce, data)
            .root(root)
            .count(count)
            .reduce(reduce::choose, operator)
    }

    /// Combines every rank's `input` in the root's `output`. Other ranks' `output` is ignored.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn reduce_into<'b, T: Element, O: Operator<T>>(
        &self,
        root: Rank,
        input: &'b [T],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        Builder::new(self, Kind::Reduce, input, output)
            .root(root)
            .count(input.len())
            .at_root(|builder| builder.len(Output, input.len()))
            .reduce(reduce::choose, operator)
    }

    /// Combines every rank's `data` in every rank's.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn allreduce<'b, T: Element, O: Operator<T>>(
        &self,
        data: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        let count = data.len();
        Builder::in_place(self, Kind::Allreduce, data)
            .count(count)
            .reduce(allreduce::choose, operator)
    }

    /// Combines every rank's `input` in every rank's `output`.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn allreduce_into<'b, T: Element, O: Operator<T>>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        Builder::new(self, Kind::Allreduce, input, output)
            .count(input.len())
            .len(Output, input.len())
            .reduce(allreduce::choose, operator)
    }

    /// Combines every rank's `input`, which has a block for each rank, and gives each rank its
    /// block of the result.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn reduce_scatter<'b, T: Element, O: Operator<T>>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        let count = output.len();
        Builder::new(self, Kind::ReduceScatter, input, output)
            .count(count)
            .equal_blocks(Input)
            .reduce(reduce_scatter::choose, operator)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) with a count for each rank, which all ranks give.
    #[track_caller]
    pub fn reduce_scatterv<'b, T: Element, O: Operator<T>>(
        &self,
        input: &'b [T],
        counts: &'b [usize],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        Builder::new(self, Kind::ReduceScatterv, input, output)
            .shared_counts(Input, counts)
            .own_block(Input)
            .reduce(reduce_scatter::choose, operator)
    }

    /// Combines in each rank's `data` that of all ranks up to and including it. Rank r gets the
    /// bits that a job of r + 1 ranks would get from [`allreduce`](Self::allreduce).
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn scan<'b, T: Element, O: Operator<T>>(
        &self,
        data: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        let count = data.len();
        Builder::in_place(self, Kind::Scan, data).count(count).reduce(scan::choose, operator)
    }

    /// A [`scan`](Self::scan) from `input` to `output`.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn scan_into<'b, T: Element, O: Operator<T>>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        Builder::new(self, Kind::Scan, input, output)
            .count(input.len())
            .len(Output, input.len())
            .reduce(scan::choose, operator)
    }

    /// Combines in each rank's `data` that of all ranks below it. Rank r gets the bits that
    /// [`scan`](Self::scan) gives rank r − 1, and rank 0's `data` stays as it is.
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn exscan<'b, T: Element, O: Operator<T>>(
        &self,
        data: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        let count = data.len();
        Builder::in_place(self, Kind::Exscan, data)
            .count(count)
            .reduce(scan::choose_exclusive, operator)
    }

    /// An [`exscan`](Self::exscan) from `input` to `output`. Rank 0's `output` is as long as any
    /// other's, and stays as it is.
    ///
    /// ```
    /// # use convoke_core::{Comm, Result, Sum};
    /// /// Where this rank's `items` start, if all ranks' are numbered in order.
    /// async fn first_number(world: &Comm<'_>, items: &[f64]) -> Result<usize> {
    ///     let mut first = [0];
    ///     world.exscan_into(&[items.len()], &mut first, Sum).await?;
    ///     Ok(first[0])
    /// }
    /// ```
    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn exscan_into<'b, T: Element, O: Operator<T>>(
        &self,
        input: &'b [T],
        output: &'b mut [T],
        operator: O,
    ) -> Reduction<'_, 'b, T, O> {
        Builder::new(self, Kind::Exscan, input, output)
            .count(input.len())
            .len(Output, input.len())
            .reduce(scan::choose_exclusive, operator)
    }

    /// The least of every rank's `limits`, over the job's tree.
    pub(crate) fn agree<'b>(&self, limits: &'b mut [u32]) -> Reduction<'_, 'b, u32, Min> {
        let count = limits.len();
        Builder::in_place(self, Kind::Allreduce, limits)
            .count(count)
            .reduce(|_| allreduce::tree::plan, Min)
    }
}
