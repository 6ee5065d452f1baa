//! Scratch blocks on the heap.

use std::sync::Mutex;

use convoke_core::Limit;
use convoke_core::internals::{Block, BlockPool};
use convoke_core::transport::Scratch;

use crate::Limits;

/// [`Scratch`] on the heap. A block grows to the longest use that it has had, and stays so.
pub struct HeapScratch<L = Mutex<Blocks>> {
    blocks: L,
    segment: usize,
    max_len: usize,
}

/// The blocks that are not lent.
#[doc(hidden)]
pub struct Blocks {
    free: Vec<Vec<u128>>,
    /// How many more may be made.
    unmade: usize,
}

/// What guards those.
#[doc(hidden)]
pub trait Lock: Sync {
    fn with<R>(&self, action: impl FnOnce(&mut Blocks) -> R) -> R;
}

impl Lock for Mutex<Blocks> {
    fn with<R>(&self, action: impl FnOnce(&mut Blocks) -> R) -> R {
        action(&mut self.lock().expect("nothing panics under this lock"))
    }
}

impl HeapScratch {
    /// Scratch for one rank.
    pub fn new(limits: &Limits) -> Self {
        Self::behind(limits, Mutex::new)
    }
}

#[doc(hidden)]
impl<L> HeapScratch<L> {
    pub fn behind(limits: &Limits, lock: impl FnOnce(Blocks) -> L) -> Self {
        let blocks = lock(Blocks { free: Vec::new(), unmade: limits.scratch_blocks });
        Self { blocks, segment: limits.segment.min(limits.scratch), max_len: limits.scratch }
    }

    pub fn lock(&self) -> &L {
        &self.blocks
    }
}

impl<L: Lock> Scratch for HeapScratch<L> {
    fn block_size(&self) -> usize {
        self.segment
    }

    fn max_block_size(&self) -> usize {
        self.max_len
    }

    fn lend(&self, len: usize) -> Result<Block<'_>, Limit> {
        if len > self.max_len {
            return Err(Limit::Scratch);
        }
        let free = self.blocks.with(|blocks| {
            blocks.free.pop().or_else(|| {
                blocks.unmade = blocks.unmade.checked_sub(1)?;
                Some(Vec::new())
            })
        });
        let (mut block, words) =
            (free.ok_or(Limit::ScratchBlocks)?, len.div_ceil(size_of::<u128>()));
        if block.len() < words {
            block =
                vec![0; words.next_power_of_two().min(self.max_len.div_ceil(size_of::<u128>()))];
        }
        Ok(Block::on_heap(block, len, self))
    }
}

impl<L: Lock> BlockPool for HeapScratch<L> {
    fn give_back(&self, words: Vec<u128>) {
        self.blocks.with(|blocks| blocks.free.push(words));
    }
}
