//! From a method's arguments to a checked schedule.

use bytemuck::{cast_slice, cast_slice_mut};

use super::executor::Executor;
use super::hosts::are_aligned;
use super::schedule::{Algorithm, Schedule};
use super::shape::{Blocks, Place, Shape, Span};
use super::subset::Subset;
use super::{Collective, Reduction};
use crate::vocabulary::operator::is_exact;
use crate::vocabulary::{Call, HOSTED, Kind, TypeCheck, checksum};
use crate::{Comm, Element, ElementType, Error, Limit, Operator, Rank, Result};

/// One of a collective's two buffers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Input,
    Output,
}

/// Each step either describes the call further, or notes the first thing that is wrong with it.
pub(super) struct Builder<'c, 'b> {
    comm: &'c Comm<'c>,
    call: Call,
    shape: Shape<'b>,
    /// They belong in the shape, which does not borrow from the communicator.
    leaders: &'c [u32],
    input: &'b [u8],
    output: &'b mut [u8],
    subset: Option<Subset<'b>>,
    type_check: [Option<TypeCheck>; HOSTED as usize],
    verdict: Result<()>,
}

impl<'c, 'b> Builder<'c, 'b> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn new<T: Element>(
        comm: &'c Comm<'c>,
        kind: Kind,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Self {
        let mut builder = Self::staged(comm, kind, T::TYPE, [input.len(), output.len()]);
        (builder.input, builder.output) = (cast_slice(input), cast_slice_mut(output));
        builder
    }

    /// For elements of `width` bytes, whatever their type says. With no `input` it is in place.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn untyped(
        comm: &'c Comm<'c>,
        kind: Kind,
        (element, width): (ElementType, usize),
        input: Option<&'b [u8]>,
        output: &'b mut [u8],
    ) -> Self {
        let lens = [input.unwrap_or(output).len() / width, output.len() / width];
        let mut builder = Self::staged(comm, kind, element, lens);
        if width != element.size() || builder.shape.scratch < 2 {
            builder.shape.width = width;
            builder.shape.scratch = (comm.profile.scratch as usize / width).max(2);
        }
        (builder.input, builder.output) = (input.unwrap_or_default(), output);
        if input.is_none() {
            builder.within_output();
        }
        builder
    }

    /// One buffer that is both read and written.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn in_place<T: Element>(comm: &'c Comm<'c>, kind: Kind, data: &'b mut [T]) -> Self {
        let mut builder = Self::new(comm, kind, &[], data);
        builder.within_output();
        builder
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn within_output(&mut self) -> &mut Self {
        self.shape.input = self.shape.output;
        self
    }

    /// The buffers, of so many elements, are lent to the executor at each poll.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn staged(
        comm: &'c Comm<'c>,
        kind: Kind,
        element: ElementType,
        [input, output]: [usize; 2],
    ) -> Self {
        let width = element.size();
        let shape = Shape {
            me: comm.rank.index(),
            size: comm.size(),
            root: 0,
            input: Span::whole(Place::Input, input),
            output: Span::whole(Place::Output, output),
            input_blocks: Blocks::Equal(0),
            output_blocks: Blocks::Equal(0),
            neighbours: &[],
            leaders: &[],
            width,
            scratch: comm.profile.scratch as usize / width,
            few_peers: comm.profile.has_few_peers(comm.size),
            has_multicast: comm.profile.has_multicast,
            is_oversubscribed: comm.profile.is_oversubscribed,
            shares_memory: comm.profile.shares_memory,
            large: comm.profile.large,
        };
        let call = Call { kind, ..Call::point_to_point(element) };
        let leaders = comm.leaders();
        Self {
            comm,
            call,
            shape,
            leaders,
            input: &[],
            output: &mut [],
            subset: None,
            type_check: [None; _],
            verdict: Ok(()),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn side(&mut self, side: Side) -> (&mut Span, &mut Blocks<'b>) {
        match side {
            Side::Input => (&mut self.shape.input, &mut self.shape.input_blocks),
            Side::Output => (&mut self.shape.output, &mut self.shape.output_blocks),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn require(&mut self, argument: &'static str, found: usize, expected: usize) -> bool {
        if found != expected {
            self.provided(Err(Error::Length { argument, found, expected }));
        }
        self.verdict.is_ok()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn root(&mut self, root: Rank) -> &mut Self {
        (self.call.root, self.shape.root) = (root.0, root.index());
        self.provided(self.comm.check_rank(root))
    }

    /// Only the `listed` ranks and the root take part. Any other is alone, and so done at once.
    pub(super) fn among(&mut self, root: Option<Rank>, listed: &'b [Rank]) -> &mut Self {
        let subset = Subset::new(self.comm, root, listed);
        let place = |rank| subset.ok()?.ranks().position(|member| member == rank);
        (self.shape.me, self.shape.size, self.shape.root) = match (subset, place(self.comm.rank)) {
            (Ok(subset), Some(me)) => {
                (me, subset.ranks().count(), root.and_then(place).unwrap_or(0))
            }
            _ => (0, 1, 0),
        };
        (self.call.root, self.leaders) = (root.map_or(0, |root| root.0), &[]);
        self.subset = subset.ok();
        self.provided(subset.map(drop))
    }

    /// An allgather in place of one element from each, on which all must have the same `terms`.
    pub(super) fn poll(&mut self, terms: u32) -> &mut Self {
        (self.call.root, self.shape.output.len) = (terms, self.shape.size);
        self.within_output().count(1).own_block(Side::Output)
    }

    /// What else all ranks must agree on, where there is no root.
    #[cfg(feature = "std")]
    pub(super) fn terms(&mut self, terms: u32) -> &mut Self {
        self.call.root = terms;
        self
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn type_check(&mut self, type_check: Option<TypeCheck>) -> &mut Self {
        self.type_check.fill(type_check);
        self
    }

    pub(super) fn neighbours(&mut self, neighbours: &'b [Option<Rank>]) -> &mut Self {
        self.shape.neighbours = neighbours;
        self
    }

    /// Notes the outcome of a check that the caller has made.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn provided(&mut self, verdict: Result<()>) -> &mut Self {
        if verdict.is_err() && self.verdict.is_ok() {
            self.verdict = verdict;
        }
        self
    }

    /// Asks about the shape for which the algorithm will be chosen.
    pub(super) fn ask(&self, question: fn(&Shape<'_>) -> bool) -> bool {
        self.shape.led_by(self.leaders, question)
    }

    /// Applies `step` at the root only. Other ranks' arguments of that kind are ignored.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn at_root(&mut self, step: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.shape.me == self.shape.root { step(self) } else { self }
    }

    /// The count that all ranks must agree on, which is also every block's.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn count(&mut self, count: usize) -> &mut Self {
        self.call = self.call.counting(count as u64);
        (self.shape.input_blocks, self.shape.output_blocks) =
            (Blocks::Equal(count), Blocks::Equal(count));
        self
    }

    /// The buffer must have `expected` elements.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn len(&mut self, side: Side, expected: usize) -> &mut Self {
        let found = self.side(side).0.len;
        let argument = match (self.shape.input.place, side) {
            (Place::Output, _) => "`data`",
            (_, Side::Input) => "`input`",
            (_, Side::Output) => "`output`",
        };
        self.require(argument, found, expected);
        self
    }

    /// The buffer must hold a block of the agreed count for each rank.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn equal_blocks(&mut self, side: Side) -> &mut Self {
        let total = self.shape.input_blocks.of(0).len().saturating_mul(self.shape.size);
        self.len(side, total)
    }

    /// The buffer must hold a block for each rank, of the length in `counts`.
    pub(super) fn counted_blocks(&mut self, side: Side, counts: &'b [usize]) -> &mut Self {
        self.require("the list of counts", counts.len(), self.shape.size);
        *self.side(side).1 = Blocks::Counted(counts);
        self.len(side, counts.iter().fold(0, |sum, &count| sum.saturating_add(count)))
    }

    /// All ranks must agree on every one of `counts`.
    pub(super) fn shared_counts(&mut self, side: Side, counts: &'b [usize]) -> &mut Self {
        self.agreed(side, counts.iter().copied()).counted_blocks(side, counts)
    }

    /// All ranks must agree on the buffer's length, and on the `counts` that make it up.
    pub(super) fn agreed(&mut self, side: Side, counts: impl Iterator<Item = usize>) -> &mut Self {
        let len = self.side(side).0.len as u64;
        self.call = Call { root: checksum(counts), ..self.call.counting(len) };
        self
    }

    /// This rank's block is as long on the other side as on `side`. In place, it is the same.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn own_block(&mut self, side: Side) -> &mut Self {
        if self.verdict.is_err() {
            return self;
        }
        let (me, other) =
            (self.shape.me, if side == Side::Input { Side::Output } else { Side::Input });
        let (&mut whole, &mut blocks) = self.side(side);
        let block = whole.part(blocks.of(me));
        if self.shape.input.place == Place::Output {
            *self.side(other).0 = block;
            return self;
        }
        self.len(other, block.len)
    }

    /// The block that this rank sends itself must be as long as the one that it receives.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn own_blocks_agree(&mut self) -> &mut Self {
        if self.verdict.is_ok() {
            let (sent, received) =
                (self.shape.input_block(self.shape.me), self.shape.output_block(self.shape.me));
            self.require("the block that this rank sends itself", sent.len, received.len);
        }
        self
    }

    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn run(&mut self, choose: fn(&Shape<'_>) -> Algorithm) -> Collective<'c, 'b> {
        let (input, output) = (self.input, core::mem::take(&mut self.output));
        Collective { executor: self.executor(choose), input, output }
    }

    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn reduce<T: Element, O: Operator<T>>(
        &mut self,
        choose: fn(&Shape<'_>) -> Algorithm,
        operator: O,
    ) -> Reduction<'c, 'b, T, O> {
        Reduction::new(self.operator(O::CODE, is_exact(O::CODE, T::TYPE)).run(choose), operator)
    }

    /// One that `is_exact` gives the same bits however its operands are bracketed.
    #[inline(always)]
    pub(super) fn operator(&mut self, code: u8, is_exact: bool) -> &mut Self {
        self.call.operator = code;
        if self.shape.scratch < 2 {
            self.provided(Err(Error::Exhausted(Limit::Scratch)));
        }
        if !is_exact && !are_aligned(self.leaders, self.shape.size) {
            self.leaders = &[];
        }
        self
    }

    #[track_caller]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn executor(&mut self, choose: fn(&Shape<'_>) -> Algorithm) -> Executor<'c, 'b> {
        let Self { call, shape, .. } = self;
        if shape.scratch == 0
            && (shape.few_peers || call.kind == Kind::AlltoallInPlace)
            && call.kind != Kind::Barrier
        {
            self.provided(Err(Error::Exhausted(Limit::Scratch)));
        }
        let Self { comm, call, shape, leaders, subset, type_check, verdict, .. } = *self;
        let schedule = verdict.map(|()| Schedule::new(choose, shape, leaders));
        Executor::new(comm, subset, (call, type_check), schedule)
    }
}
