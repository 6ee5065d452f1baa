//! What an algorithm is told: who takes part, and where the data lies. Lengths count elements.

use core::ops::Range;

use super::hosts::HEEDS_HOSTS;
use crate::Rank;

/// The most bytes that go through one rank to save messages.
const STAR: usize = 64 << 10;
/// The most that go through a tree.
const TREE: usize = 32 << 10;

/// Limits that every rank of a job reaches, from which all choose the same algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub(crate) scratch: u32,
    pub(crate) connections: u32,
    pub(crate) has_ether: bool,
    /// All ranks agree on who shares a host.
    pub(crate) knows_hosts: bool,
    pub(crate) is_crowded: bool,
    /// See [`Shape::large`].
    pub(crate) large: bool,
}

impl Profile {
    /// What every rank can do, before they have agreed.
    pub(crate) const LEAST: Self = Self::new(16, 0);

    /// Every rank has a scratch block of `scratch` bytes, and room for so many `connections`.
    pub const fn new(scratch: u32, connections: u32) -> Self {
        Self {
            scratch,
            connections,
            has_ether: false,
            knows_hosts: false,
            is_crowded: false,
            large: false,
        }
    }

    /// Whether some rank of `size` cannot connect to all others.
    pub(crate) fn has_few_peers(self, size: u32) -> bool {
        self.connections < size - 1
    }

    /// Goes into the job's identity, so that ranks with different profiles refuse each other.
    pub(crate) fn fingerprint(self) -> u64 {
        !(u64::from(self.scratch) << 32 | u64::from(self.connections))
    }
}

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
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        let (start, end) = (range.start.min(self.len), range.end.min(self.len));
        Self { place: self.place, start: self.start + start, len: end - start }
    }
}

/// How a buffer is divided among the ranks. Blocks lie in rank order, with no gaps.
#[derive(Clone, Copy)]
pub(crate) enum Blocks<'a> {
    Equal(usize),
    Counted(&'a [usize]),
    /// For so many ranks.
    Tiled(&'a dyn Counts, u32),
}

pub(crate) trait Counts {
    fn of(&self, rank: usize) -> usize;
}

impl Blocks<'_> {
    pub(crate) fn of_all(self, ranks: Range<usize>) -> Range<usize> {
        match self {
            Self::Equal(count) => ranks.start * count..ranks.end * count,
            Self::Counted(counts) => {
                let start: usize = counts[..ranks.start].iter().sum();
                start..start + counts[ranks].iter().sum::<usize>()
            }
            Self::Tiled(counts, _) => {
                let total = |ranks: Range<usize>| ranks.map(|rank| counts.of(rank)).sum();
                total(0..ranks.start)..total(0..ranks.end)
            }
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
            Self::Tiled(counts, size) => {
                (0..size as usize).map(|rank| counts.of(rank)).max().unwrap_or(0)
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
    pub(crate) has_ether: bool,
    /// Some host has more ranks than cores.
    pub(crate) is_crowded: bool,
    /// Choose as for a job of many ranks, so that every algorithm can be checked on a few.
    pub(crate) large: bool,
}

impl Shape<'_> {
    /// For choosing an algorithm: whether there are more than so many `ranks`.
    pub(crate) fn exceeds(&self, ranks: usize) -> bool {
        self.size > ranks || self.large
    }

    /// Whether all ranks take turns on the cores of a host, so that their total work counts, and how often
    /// each must wait. A job with a board is never taken for that.
    pub(crate) fn is_crowded(&self) -> bool {
        HEEDS_HOSTS && self.is_crowded && self.size > 2 && !self.few_peers && !self.spans_hosts()
    }

    /// Whether one rank had best collect so many elements in all, and hand out the results.
    pub(crate) fn suits_star(&self, len: usize) -> bool {
        self.is_crowded() && self.is_short(len, STAR)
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
