//! The working memory of operations.

use core::cell::{RefCell, RefMut};

use crate::Limit;

/// Blocks of working memory, each lent to one operation: a collective that combines or relays,
/// a serde value, a view, or a `sendrecv_replace`. A communicator keeps its members in one.
///
/// It is a [`FixedScratch`], or the `HeapScratch` of `convoke-heap`. Only Convoke implements it.
pub trait Scratch {
    /// The size of block that this rank can always lend. Collectives stream through the
    /// smallest such size in the job.
    #[doc(hidden)]
    fn block_size(&self) -> usize;

    /// The largest block that it may be able to lend, and so the largest serde value.
    #[doc(hidden)]
    fn max_block_size(&self) -> usize {
        self.block_size()
    }

    /// Lends exactly `len` bytes, aligned like a `u128`.
    #[doc(hidden)]
    fn lend(&self, len: usize) -> Result<RefMut<'_, [u8]>, Limit>;
}

/// `BLOCKS` blocks of [`Scratch`], of `SIZE` bytes each.
pub struct FixedScratch<const SIZE: usize, const BLOCKS: usize = 1>([RefCell<Block<SIZE>>; BLOCKS]);

#[repr(C)]
struct Block<const SIZE: usize> {
    alignment: [u128; 0],
    bytes: [u8; SIZE],
}

impl<const SIZE: usize, const BLOCKS: usize> Default for FixedScratch<SIZE, BLOCKS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const SIZE: usize, const BLOCKS: usize> FixedScratch<SIZE, BLOCKS> {
    /// Free blocks. To keep them in a static, give the driver a `&mut`.
    pub const fn new() -> Self {
        Self([const { RefCell::new(Block { alignment: [], bytes: [0; SIZE] }) }; BLOCKS])
    }
}

impl<const SIZE: usize, const BLOCKS: usize> Scratch for FixedScratch<SIZE, BLOCKS> {
    fn block_size(&self) -> usize {
        SIZE
    }

    fn lend(&self, len: usize) -> Result<RefMut<'_, [u8]>, Limit> {
        let block = self.0.iter().find_map(|block| block.try_borrow_mut().ok());
        RefMut::filter_map(block.ok_or(Limit::ScratchBlocks)?, |block| block.bytes.get_mut(..len))
            .map_err(|_| Limit::Scratch)
    }
}

impl<S: Scratch> Scratch for &mut S {
    fn block_size(&self) -> usize {
        (**self).block_size()
    }

    fn max_block_size(&self) -> usize {
        (**self).max_block_size()
    }

    fn lend(&self, len: usize) -> Result<RefMut<'_, [u8]>, Limit> {
        (**self).lend(len)
    }
}
