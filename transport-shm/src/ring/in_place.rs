//! Reading and writing bytes where they lie in the ring, with no copy.
//!
//! A cell and its piece of the bulk belong to the writer until it stores the stamp, and then to the
//! reader until that tells how far it has got. A slice borrows the [`Rings`], so it is gone before either.

use super::{INLINE, Memory, Rings, STAMP};

/// Memory to which slices can be made.
pub(crate) trait InPlace: Memory {
    /// The ring must have given this range to this side, for reading.
    fn slice(&mut self, at: usize, len: usize) -> &[u8];
    /// The same, for writing.
    fn slice_mut(&mut self, at: usize, len: usize) -> &mut [u8];
}

impl<M: InPlace> Rings<M> {
    /// The unread bytes of the next piece. If that is corrupt there are none, and a read says so.
    #[inline]
    pub(crate) fn peek(&mut self) -> &[u8] {
        match self.stamp().map(|stamp| self.piece(stamp)) {
            Some(Ok((at, whole))) => {
                if std::mem::replace(&mut self.peeked, whole) == 0 && whole > INLINE {
                    self.memory.expect(at, whole);
                }
                self.memory.slice(at + self.offset, whole - self.offset)
            }
            _ => &[],
        }
    }

    /// Passes `len` of the bytes that [`peek`](Self::peek) gives.
    #[inline]
    pub(crate) fn consume(&mut self, len: usize) {
        let whole = self.peeked;
        if whole > 0 {
            self.offset += len;
            if self.offset >= whole {
                self.pass_read(whole);
            }
        }
    }

    /// Room for one piece of `len` bytes, which cannot wrap round the end of the ring.
    #[inline]
    pub(crate) fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        self.reserved = 0;
        let has_room = self.room(len.max(1)) >= len.max(1);
        let at = match self.outbound.bulk() {
            _ if !has_room => return None,
            _ if len <= INLINE => self.outbound.cell() + STAMP,
            (at, to_end) if len <= to_end => at,
            _ => return None,
        };
        self.reserved = len;
        Some(self.memory.slice_mut(at, len))
    }

    /// Publishes the first `len` of the bytes that were just reserved.
    #[inline]
    pub(crate) fn commit(&mut self, len: usize) {
        // Any other cell may still be the reader's.
        assert!(len <= self.reserved, "more is committed than was reserved");
        if len == 0 {
            return;
        }
        if len <= INLINE && INLINE < self.reserved {
            self.move_to_cell(len);
        }
        self.publish(len, 0);
    }

    /// The reader tells from a piece's length where it lies.
    #[cold]
    fn move_to_cell(&mut self, len: usize) {
        let bytes = &mut [0; INLINE][..len];
        self.memory.get(self.outbound.bulk().0, bytes);
        self.memory.put(self.outbound.cell() + STAMP, bytes);
    }
}
