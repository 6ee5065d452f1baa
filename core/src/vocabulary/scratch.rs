//! The working memory of operations.

use core::cell::{RefCell, RefMut};
use core::ops::{Deref, DerefMut};
#[cfg(feature = "std")]
use std::vec::Vec;

use super::Limit;

/// Blocks of working memory, each lent to one operation: a collective that combines or relays,
/// a serde value, a view, or a `sendrecv_replace`. On a board, a communicator keeps its members in one.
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
    fn lend(&self, len: usize) -> Result<Block<'_>, Limit>;
}

/// Bytes that a [`Scratch`] has lent, until this is dropped.
#[doc(hidden)]
#[cfg(not(feature = "std"))]
pub struct Block<'s>(RefMut<'s, [u8]>);

/// Bytes that a [`Scratch`] has lent, until this is dropped.
#[doc(hidden)]
#[cfg(feature = "std")]
pub struct Block<'s>(Lent<'s>);

#[cfg(feature = "std")]
enum Lent<'s> {
    /// Its operation cannot leave the thread anyway.
    Fixed(send_wrapper::SendWrapper<RefMut<'s, [u8]>>),
    Heap(HeapBlock<'s>),
}

/// Where a [`Block`] on the heap goes back to.
#[doc(hidden)]
#[cfg(feature = "std")]
pub trait BlockPool: Sync {
    fn give_back(&self, words: Vec<u128>);
}

#[cfg(feature = "std")]
struct HeapBlock<'s> {
    words: Vec<u128>,
    len: usize,
    pool: &'s dyn BlockPool,
}

#[cfg(feature = "std")]
impl Drop for HeapBlock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.pool.give_back(core::mem::take(&mut self.words));
    }
}

#[cfg(feature = "std")]
impl<'s> Block<'s> {
    /// The first `len` bytes of `words`.
    #[inline]
    pub fn on_heap(words: Vec<u128>, len: usize, pool: &'s dyn BlockPool) -> Self {
        Self(Lent::Heap(HeapBlock { words, len, pool }))
    }
}

impl<'s> Block<'s> {
    fn fixed(bytes: RefMut<'s, [u8]>) -> Self {
        #[cfg(feature = "std")]
        let bytes = Lent::Fixed(send_wrapper::SendWrapper::new(bytes));
        Self(bytes)
    }
}

impl Deref for Block<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        #[cfg(not(feature = "std"))]
        return &self.0;
        #[cfg(feature = "std")]
        match &self.0 {
            Lent::Fixed(bytes) => bytes,
            Lent::Heap(block) => &bytemuck::cast_slice(&block.words)[..block.len],
        }
    }
}

impl DerefMut for Block<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        #[cfg(not(feature = "std"))]
        return &mut self.0;
        #[cfg(feature = "std")]
        match &mut self.0 {
            Lent::Fixed(bytes) => bytes,
            Lent::Heap(block) => &mut bytemuck::cast_slice_mut(&mut block.words)[..block.len],
        }
    }
}

/// `BLOCKS` blocks of [`Scratch`], of `SIZE` bytes each.
pub struct FixedScratch<const SIZE: usize, const BLOCKS: usize = 1>(
    [RefCell<Aligned<SIZE>>; BLOCKS],
);

#[repr(C)]
struct Aligned<const SIZE: usize> {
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
        Self([const { RefCell::new(Aligned { alignment: [], bytes: [0; SIZE] }) }; BLOCKS])
    }
}

impl<const SIZE: usize, const BLOCKS: usize> Scratch for FixedScratch<SIZE, BLOCKS> {
    fn block_size(&self) -> usize {
        SIZE
    }

    fn lend(&self, len: usize) -> Result<Block<'_>, Limit> {
        let block = self.0.iter().find_map(|block| block.try_borrow_mut().ok());
        RefMut::filter_map(block.ok_or(Limit::ScratchBlocks)?, |block| block.bytes.get_mut(..len))
            .map(Block::fixed)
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

    fn lend(&self, len: usize) -> Result<Block<'_>, Limit> {
        (**self).lend(len)
    }
}
