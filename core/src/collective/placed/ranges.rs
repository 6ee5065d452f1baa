//! Lists with a range for each rank: checking them, and showing them to an algorithm.

use core::ops::Range;

use crate::collective::shape::Layout;
use crate::{Error, Result};

/// There must be a block for each of `size` ranks, within the `len` elements of `argument`.
pub(super) fn check_within(
    blocks: &[Range<usize>],
    size: usize,
    argument: &'static str,
    len: usize,
) -> Result<()> {
    if blocks.len() != size {
        let argument = "the list of blocks";
        return Err(Error::Length { argument, found: blocks.len(), expected: size });
    }
    if blocks.iter().any(|block| block.end < block.start) {
        return Err(Error::Usage(
            "a block's range ends before it starts: give `start..start + count`",
        ));
    }
    match blocks.iter().map(|block| block.end).max() {
        Some(end) if end > len => Err(Error::Length { argument, found: len, expected: end }),
        _ => Ok(()),
    }
}

/// No element may be in two blocks. Only a block that lies amid those before it is compared with each,
/// so rising and falling orders take one pass.
pub(super) fn check_apart(blocks: &[Range<usize>]) -> Result<()> {
    let meet = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
    let (mut low, mut high) = (usize::MAX, 0);
    for (at, block) in blocks.iter().enumerate().filter(|(_, block)| !block.is_empty()) {
        if meet(block, &(low..high)) && blocks[..at].iter().any(|other| meet(block, other)) {
            return Err(Error::Usage(
                "two blocks of the output overlap: give each rank a range of its own",
            ));
        }
        (low, high) = (low.min(block.start), high.max(block.end));
    }
    Ok(())
}

pub(super) fn total(blocks: &[Range<usize>]) -> usize {
    blocks.iter().map(Range::len).sum()
}

/// The blocks where they are, for algorithms that move one at a time.
pub(super) struct Placed<'a>(pub(super) &'a [Range<usize>]);

impl Layout for Placed<'_> {
    fn of_all(&self, ranks: Range<usize>) -> Range<usize> {
        assert!(ranks.len() == 1, "placed blocks make no runs");
        self.0[ranks.start].clone()
    }
}

/// Blocks of the same lengths, in rank order with no gaps.
pub(super) struct Packed<'a>(pub(super) &'a [Range<usize>]);

impl Layout for Packed<'_> {
    fn of_all(&self, ranks: Range<usize>) -> Range<usize> {
        let start = total(&self.0[..ranks.start]);
        start..start + total(&self.0[ranks])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_apart_unless_an_element_is_in_two() {
        let ranges = || (0..5).flat_map(|start| (start..5).map(move |end| start..end));
        for (a, b) in ranges().flat_map(|a| ranges().map(move |b| (a.clone(), b))) {
            for blocks in ranges().map(|c| [a.clone(), b.clone(), c]) {
                let owners = |at| blocks.iter().filter(|block| block.contains(&at)).count();
                assert_eq!(
                    check_apart(&blocks).is_ok(),
                    (0..5).all(|at| owners(at) < 2),
                    "{blocks:?}"
                );
            }
        }
    }
}
