//! What kind of region it is, and how its bytes are laid out.

use super::Mode;
use super::tables::Needs;
use crate::Element;
use crate::wire::one_sided::REPLACE;

/// The largest element that can be fetched, and so the least room for an answer.
pub(crate) const LARGEST_FETCH: usize = 16;

/// Combines `from` into `into` with a built-in operator. Returns whether the elements have that one.
pub(crate) type Combine = fn(operator: u8, into: &mut [u8], from: &[u8]) -> bool;

#[derive(Clone, Copy, Hash)]
pub(crate) struct Plan {
    /// A window has none.
    pub(crate) mode: Option<Mode>,
    /// The bytes of an element.
    pub(crate) width: usize,
    /// The bytes of a number in it, which a put must not cut.
    pub(crate) grain: u8,
    /// The elements of this rank's window, or of the whole shared memory.
    pub(crate) len: usize,
    /// The bytes of a page, or in a window those that one answer may have.
    pub(crate) unit: usize,
    pub(crate) pages: usize,
    pub(crate) locks: u32,
    pub(crate) is_mapped: bool,
    pub(crate) combine: Combine,
}

impl Plan {
    pub(crate) fn window<T: Element>(len: usize, ranks: usize, block: usize) -> Self {
        Self {
            mode: None,
            width: size_of::<T>(),
            grain: T::GRAIN,
            len,
            unit: (block.min(u32::MAX as usize) / ranks).max(LARGEST_FETCH),
            pages: 0,
            locks: ranks as u32,
            is_mapped: false,
            combine: combine::<T>,
        }
    }

    pub(crate) fn memory(mode: Mode, width: usize, len: usize, page: usize, locks: u32) -> Self {
        Self {
            mode: Some(mode),
            width,
            grain: 1,
            len,
            unit: page,
            pages: len.saturating_mul(width).div_ceil(page),
            locks,
            is_mapped: false,
            combine: |_, _, _| false,
        }
    }

    pub(crate) fn has_twins(&self) -> bool {
        self.mode == Some(Mode::ManyWriters)
    }

    /// The bytes of a page's directory entry: its flags, and a bit for each rank.
    pub(crate) fn entry_len(ranks: usize) -> usize {
        1 + ranks.div_ceil(8)
    }

    /// The first two parts of the bytes: a window and a place for each rank's answer, or the pages
    /// whose home this is and their directory. Twins and frames follow.
    pub(crate) fn parts(&self, ranks: usize) -> [usize; 2] {
        let kept = self.pages.div_ceil(ranks);
        match self.mode {
            None => [self.len.saturating_mul(self.width), self.unit * ranks],
            Some(_) => {
                [kept.saturating_mul(self.unit), kept.saturating_mul(Self::entry_len(ranks))]
            }
        }
    }

    pub(crate) fn needs(&self, ranks: usize) -> Needs {
        let [memory, side] = self.parts(ranks);
        let copies = usize::from(self.has_twins()) + usize::from(!self.is_mapped);
        Needs {
            members: ranks,
            locks: (self.locks as usize).next_multiple_of(ranks),
            frames: self.pages,
            bytes: memory.saturating_add(side),
            bytes_per_frame: copies * self.unit,
        }
    }

    /// As many of `bytes` as are whole elements, or all if not even one fits.
    pub(crate) fn whole(&self, bytes: usize) -> usize {
        if bytes < self.width { bytes } else { bytes - bytes % self.width }
    }
}

fn combine<T: Element>(operator: u8, into: &mut [u8], from: &[u8]) -> bool {
    if operator == REPLACE {
        into.copy_from_slice(from);
        return true;
    }
    T::combined(operator, into, from)
}
