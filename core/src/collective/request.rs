//! From a method's arguments to a checked schedule.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Collective;
use super::call::{Call, Kind, checksum};
use super::schedule::{Algorithm, Schedule};
use super::shape::{Blocks, Place, Shape, Span};
use crate::{Comm, Element, ElementType, Error, Limit, Rank, Result};

/// One of a collective's two buffers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Input,
    Output,
}

/// Each step either describes the call further, or notes the first thing that is wrong with it.
pub(super) struct Request<'c, 'b> {
    comm: &'c Comm<'c>,
    call: Call,
    shape: Shape<'b>,
    input: &'b [u8],
    output: &'b mut [u8],
    verdict: Result<()>,
}

impl<'c, 'b> Request<'c, 'b> {
    pub(super) fn new<T: Element>(
        comm: &'c Comm<'c>,
        kind: Kind,
        input: &'b [T],
        output: &'b mut [T],
    ) -> Self {
        Self::untyped(comm, kind, T::TYPE, cast_slice(input), cast_slice_mut(output))
    }

    /// One buffer that is both read and written.
    pub(super) fn in_place<T: Element>(comm: &'c Comm<'c>, kind: Kind, data: &'b mut [T]) -> Self {
        let mut request = Self::new(comm, kind, &[], data);
        request.shape.input = request.shape.output;
        request
    }

    fn untyped(
        comm: &'c Comm<'c>,
        kind: Kind,
        element: ElementType,
        input: &'b [u8],
        output: &'b mut [u8],
    ) -> Self {
        let width = element.size();
        let shape = Shape {
            me: comm.rank.index(),
            size: comm.size(),
            root: 0,
            input: Span::whole(Place::Input, input.len() / width),
            output: Span::whole(Place::Output, output.len() / width),
            input_blocks: Blocks::Equal(0),
            output_blocks: Blocks::Equal(0),
            width,
            scratch: comm.profile.scratch as usize / width,
            few_peers: comm.profile.has_few_peers(comm.size),
            large: comm.profile.large,
        };
        let call = Call { kind, ..Call::point_to_point(element) };
        Self { comm, call, shape, input, output, verdict: Ok(()) }
    }

    fn side(&mut self, side: Side) -> (&mut Span, &mut Blocks<'b>) {
        match side {
            Side::Input => (&mut self.shape.input, &mut self.shape.input_blocks),
            Side::Output => (&mut self.shape.output, &mut self.shape.output_blocks),
        }
    }

    fn require(&mut self, argument: &'static str, found: usize, expected: usize) -> bool {
        if found != expected {
            self.verdict = self.verdict.and(Err(Error::Length { argument, found, expected }));
        }
        self.verdict.is_ok()
    }

    pub(super) fn root(mut self, root: Rank) -> Self {
        self.verdict = self.verdict.and(self.comm.check_rank(root));
        (self.call.root, self.shape.root) = (root.0, root.index());
        self
    }

    /// Applies `step` at the root only. Other ranks' arguments of that kind are ignored.
    pub(super) fn at_root(self, step: impl FnOnce(Self) -> Self) -> Self {
        if self.shape.me == self.shape.root { step(self) } else { self }
    }

    /// The count that all ranks must agree on, which is also every block's.
    pub(super) fn count(mut self, count: usize) -> Self {
        self.call.count = count as u64;
        (self.shape.input_blocks, self.shape.output_blocks) =
            (Blocks::Equal(count), Blocks::Equal(count));
        self
    }

    /// The buffer must have `expected` elements.
    pub(super) fn len(mut self, side: Side, expected: usize) -> Self {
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
    pub(super) fn equal_blocks(self, side: Side) -> Self {
        let total = (self.call.count as usize).saturating_mul(self.shape.size);
        self.len(side, total)
    }

    /// The buffer must hold a block for each rank, of the length in `counts`.
    pub(super) fn counted_blocks(mut self, side: Side, counts: &'b [usize]) -> Self {
        self.require("the list of counts", counts.len(), self.shape.size);
        *self.side(side).1 = Blocks::Counted(counts);
        self.len(side, counts.iter().fold(0, |sum, &count| sum.saturating_add(count)))
    }

    /// All ranks must agree on every one of `counts`.
    pub(super) fn shared_counts(mut self, side: Side, counts: &'b [usize]) -> Self {
        (self.call.count, self.call.root) = (self.side(side).0.len as u64, checksum(counts));
        self.counted_blocks(side, counts)
    }

    /// This rank's block is as long on the other side as on `side`. In place, it is the same.
    pub(super) fn own_block(mut self, side: Side) -> Self {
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
    pub(super) fn own_blocks_agree(mut self) -> Self {
        if self.verdict.is_ok() {
            let (sent, received) =
                (self.shape.input_block(self.shape.me), self.shape.output_block(self.shape.me));
            self.require("the block that this rank sends itself", sent.len, received.len);
        }
        self
    }

    #[track_caller]
    pub(super) fn run(self, choose: fn(&Shape<'_>) -> Algorithm) -> Collective<'c, 'b> {
        let Self { comm, call, shape, input, output, mut verdict } = self;
        if shape.scratch == 0
            && (shape.few_peers || call.kind == Kind::AlltoallInPlace)
            && call.kind != Kind::Barrier
        {
            verdict = verdict.and(Err(Error::Exhausted(Limit::Scratch)));
        }
        let schedule = verdict.map(|()| Schedule::new(choose(&shape), shape));
        Collective::new(comm, call, schedule, input, output)
    }
}
