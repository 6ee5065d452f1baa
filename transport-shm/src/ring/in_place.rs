//! Reading and writing bytes where they lie in the ring, with no copy.
//!
//! A cell and its piece of the bulk belong to the writer until it stores the stamp, and then to the
//! reader until that tells how far it has got. A slice borrows the [`Rings`], so it is gone before either.

use super::{CELL, INLINE, LINE, Memory, Rings};

/// Memory to which slices can be made.
pub(crate) trait InPlace: Memory {
    /// The ring must have given this range to this side, for reading.
    fn slice(&mut self, at: usize, len: usize) -> &[u8];
    /// The same, for writing.
    fn slice_mut(&mut self, at: usize, len: usize) -> &mut [u8];
}

impl<M: InPlace> Rings<M> {
    /// The unread bytes of the next piece. If that is corrupt there are none, and a read says so.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> &[u8] {
        match self.stamp().map(|stamp| self.piece(stamp)) {
            Some(Ok((at, whole))) => {
                if std::mem::replace(&mut self.peeked, whole) == 0 {
                    // In a stream, the next cell has been written too.
                    self.memory.expect(self.inbound.cell() + CELL, 1);
                    if whole > INLINE {
                        self.memory.expect(at + LINE, 3 * LINE);
                    }
                }
                self.memory.slice(at + self.offset, whole - self.offset)
            }
            _ => &[],
        }
    }

    /// Passes `len` of the bytes that [`peek`](Self::peek) gives.
    #[inline(always)]
    pub(crate) fn consume(&mut self, len: usize) {
        let whole = self.peeked;
        if whole > 0 {
            self.offset += len;
            if self.offset >= whole {
                self.pass_read(whole);
            }
        }
    }

    /// Room for one piece of `len` bytes.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        self.reserved = 0;
        let (at, skipped) = self.outbound.place(len);
        let bulk = if len <= INLINE { 0 } else { skipped + len };
        if !self.outbound.has_room(bulk) {
            self.outbound.hear(&self.memory);
            self.outbound.has_room(bulk).then_some(())?;
        }
        self.reserved = len;
        Some(self.memory.slice_mut(at, len))
    }

    /// Publishes the first `len` of the bytes that were just reserved.
    #[inline(always)]
    pub(crate) fn commit(&mut self, len: usize) {
        // Any other cell may still be the reader's.
        assert!(len <= self.reserved, "more is committed than was reserved");
        if len == 0 {
            return;
        }
        if len < self.reserved {
            self.move_up(len);
        }
        self.publish(len, 0);
    }

    /// The reader tells from a piece's length where it lies.
    #[cold]
    fn move_up(&mut self, len: usize) {
        let [from, to] = [self.reserved, len].map(|len| self.outbound.place(len).0);
        if from != to {
            let mut bytes = vec![0; len];
            self.memory.get(from, &mut bytes);
            self.memory.put(to, &bytes);
        }
    }
}
