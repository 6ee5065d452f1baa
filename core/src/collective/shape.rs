//! What an algorithm is told: who takes part, and where the data lies. Lengths count elements.

use core::ops::Range;

use super::hosts::HEEDS_HOSTS;
use crate::vocabulary::linking::PIECES;
use crate::vocabulary::{Profile, Rank};

/// The most bytes that go through one rank to save messages.
const STAR: usize = 64 << 10;
/// The most that go through a tree.
const TREE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The caller's buffer that is only read.
    Input,
    /// The caller's buffer that is written.
    Output,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) place: Place,
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Span {
    pub(crate) const EMPTY: Self = Self::whole(Place::Output, 0);

    pub(crate) const fn whole(place: Place, len: usize) -> Self {
        Self { place, start: 0, len }
    }

    pub(crate) fn scratch(start: usize, len: usize) -> Self {
        Self { place: Place::Scratch, start, len }
    }

    /// As much of `range` as lies within the span.
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        let (start, end) = (range.start.min(self.len), range.end.min(self.len));
        Self { place: self.place, start: self.start + start, len: end - start }
    }
}

/// How a buffer is divided among the ranks. Unless computed, blocks lie in rank order with no gaps.
#[derive(Clone, Copy)]
pub(crate) enum Blocks<'a> {
    Equal(usize),
    Counted(&'a [usize]),
    /// For so many ranks.
    Computed(&'a dyn Layout, u32),
}

/// It is `Sync` because every collective holds a [`Shape`], and may move to another thread.
pub(crate) trait Layout: Sync {
    /// Where the blocks of these `ranks` lie.
    fn of_all(&self, ranks: Range<usize>) -> Range<usize>;
}

impl Blocks<'_> {
    pub(crate) fn of_all(self, ranks: Range<usize>) -> Range<usize> {
        match self {
            Self::Equal(count) => ranks.start * count..ranks.end * count,
            Self::Counted(counts) => {
                let start: usize = counts[..ranks.start].iter().sum();
                start..start + counts[ranks].iter().sum::<usize>()
            }
            Self::Computed(layout, _) => layout.of_all(ranks),
        }
    }

    #[inline]
    pub(crate) fn of(self, rank: usize) -> Range<usize> {
        match self {
            Self::Equal(count) => rank * count..(rank + 1) * count,
            _ => self.of_all(rank..rank + 1),
        }
    }

    pub(crate) fn longest(self) -> usize {
        match self {
            Self::Equal(count) => count,
            Self::Counted(counts) => counts.iter().copied().max().unwrap_or(0),
            Self::Computed(_, size) => {
                (0..size as usize).map(|rank| self.of(rank).len()).max().unwrap_or(0)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub(crate) me: usize,
    pub(crate) size: usize,
    pub(crate) root: usize,
    /// What this rank contributes. In place, it lies in the output buffer.
    pub(crate) input: Span,
    /// Where this rank's result goes.
    pub(crate) output: Span,
    /// For a buffer with a block for each rank; with uneven counts, only where it is used.
    pub(crate) input_blocks: Blocks<'a>,
    pub(crate) output_blocks: Blocks<'a>,
    /// In a grid: for each dimension, the lower and then the higher.
    pub(crate) neighbours: &'a [Option<Rank>],
    /// See [`hosts`](super::hosts).
    pub(crate) leaders: &'a [u32],
    /// The bytes of an element.
    pub(crate) width: usize,
    /// The elements that fit in the scratch block.
    pub(crate) scratch: usize,
    /// Some rank cannot connect to all others, so only the edges of the job's tree may be used.
    pub(crate) few_peers: bool,
    /// Every rank's link can send one datagram to all.
    pub(crate) has_multicast: bool,
    /// Some host has more ranks than cores.
    pub(crate) is_oversubscribed: bool,
    /// And every message goes through shared memory.
    pub(crate) shares_memory: bool,
    /// Choose as for a job of many ranks, so that every algorithm can be checked on a few.
    pub(crate) large: bool,
}

impl Shape<'_> {
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn with_first_as_root(&self) -> Self {
        let mut shape = *self;
        shape.root = 0;
        shape
    }

    /// For choosing an algorithm: whether there are more than so many `ranks`.
    pub(crate) fn exceeds(&self, ranks: usize) -> bool {
        self.size > ranks || self.large
    }

    /// Whether all ranks take turns on the cores of a host, so that their total work counts, and how often
    /// each must wait. A job with a board is never taken for that.
    pub(crate) fn is_oversubscribed(&self) -> bool {
        HEEDS_HOSTS
            && self.is_oversubscribed
            && self.size > 2
            && !self.few_peers
            && !self.spans_hosts()
    }

    /// The same, with sockets. To write to one is most of a message's work, so no rank should do that for all; and what
    /// waits in many at once does not stay in the caches.
    pub(crate) fn takes_turns_at_sockets(&self) -> bool {
        self.is_oversubscribed() && !self.shares_memory
    }

    /// Whether one rank had best collect so many elements in all, and hand out the results.
    pub(crate) fn suits_star(&self, len: usize) -> bool {
        self.is_oversubscribed() && self.is_short(len, STAR)
    }

    /// Whether a long vector had best be cut into a piece for each rank. With a small scratch block those would be
    /// mostly headers.
    pub(crate) fn suits_pieces(&self) -> bool {
        PIECES.is_linked() && (self.scratch * self.width >= Profile::LARGE_SCRATCH || self.large)
    }

    /// Whether the root's `blocks` had best be gathered or scattered by way of other ranks.
    pub(crate) fn suits_tree(&self, blocks: Blocks<'_>) -> bool {
        let total = blocks.longest().saturating_mul(self.size);
        !self.few_peers && (self.exceeds(4) || self.spans_hosts()) && self.is_short(total, TREE)
    }

    /// The rank `steps` further round the ring; `steps` is at most the size.
    pub(crate) fn after(&self, steps: usize) -> usize {
        (self.me + steps).checked_sub(self.size).unwrap_or(self.me + steps)
    }

    pub(crate) fn before(&self, steps: usize) -> usize {
        self.after(self.size - steps)
    }

    pub(crate) fn input_block(&self, rank: usize) -> Span {
        self.input.part(self.input_blocks.of(rank))
    }

    pub(crate) fn output_block(&self, rank: usize) -> Span {
        self.output.part(self.output_blocks.of(rank))
    }

    /// Whether latency matters more than bandwidth for `len` elements: they take at most
    /// `bytes`, and fit in half the scratch.
    pub(crate) fn is_short(&self, len: usize, bytes: usize) -> bool {
        len <= self.scratch / 2 && len * self.width <= bytes
    }
}
