//! What kind of region it is, and how its bytes are laid out.

use super::Mode;
use super::tables::Needs;
use crate::Element;
use crate::wire::one_sided::Update;

/// The largest element that can be fetched, and so the least room for an answer.
pub(crate) const LARGEST_FETCH: usize = 16;

/// Combines `from` into `into`. Returns whether the elements have that operator.
pub(crate) type Combine = fn(Update, into: &mut [u8], from: &[u8]) -> bool;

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
    /// The window's part, or the memory's frames, do not lie in the engine's storage.
    pub(crate) is_mapped: bool,
    /// The ranks of a host must map the window, whatever their link.
    pub(crate) must_be_shared: bool,
    /// Peers are to be served at once, even while the program computes.
    pub(crate) is_urgent: bool,
    pub(crate) combine: Combine,
    /// The bytes of each `element` that an update may name, from 1 on.
    pub(crate) widths: &'static [u8],
}

impl Plan {
    pub(crate) fn window<T: Element>(len: usize, ranks: usize, block: usize) -> Self {
        Self {
            mode: None,
            width: size_of::<T>(),
            grain: T::GRAIN,
            len,
            unit: (block.min(i32::MAX as usize) / ranks).max(LARGEST_FETCH),
            pages: 0,
            locks: ranks as u32,
            is_mapped: false,
            must_be_shared: false,
            is_urgent: true,
            combine: |update, into, from| T::combined(update.operator, into, from),
            widths: &[],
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
            must_be_shared: false,
            is_urgent: true,
            combine: |_, _, _| false,
            widths: &[],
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
            None if self.is_mapped => [0, self.unit * ranks],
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
            has_queues: self.mode.is_none(),
            bytes: memory.saturating_add(side),
            bytes_per_frame: copies * self.unit,
        }
    }

    #[inline]
    pub(crate) fn width_of(&self, update: Update) -> usize {
        self.widths
            .get(usize::from(update.element).wrapping_sub(1))
            .map_or(self.width, |width| (*width).into())
    }

    /// As many of `bytes` as are whole elements, or all if not even one fits.
    pub(crate) fn whole(&self, bytes: usize, update: Update) -> usize {
        let width = self.width_of(update);
        if bytes < width { bytes } else { bytes - bytes % width }
    }

    /// Returns whether the elements have that operator.
    #[inline]
    pub(crate) fn apply(&self, update: Update, into: &mut [u8], operands: &[u8]) -> bool {
        match (update.operator, operands.split_at(into.len())) {
            (Update::COMPARE, (_, new)) if new.len() != into.len() => return false,
            (Update::COMPARE, (expected, new)) if expected == into => into.copy_from_slice(new),
            (Update::COMPARE, _) => {}
            _ if update == Update::PUT => into.copy_from_slice(operands),
            _ => return (self.combine)(update, into, operands),
        }
        true
    }
}
