//! Entries of a table that need a visit, each at most once, threaded through a field of theirs.

/// 0 if the entry is in no queue, and else one more than the next entry's number; the last one's is its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Next(u32);

impl Next {
    pub(super) const NONE: Self = Self(0);
}

pub(super) struct Queue {
    head: u32,
    tail: u32,
    len: u32,
}

impl Queue {
    pub(super) const EMPTY: Self = Self { head: 0, tail: 0, len: 0 };

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn starts_with(&self, id: u32) -> bool {
        self.len > 0 && self.head == id
    }

    #[inline]
    pub(super) fn push<T>(
        &mut self,
        table: &mut [T],
        field: impl Fn(&mut T) -> &mut Next,
        id: u32,
    ) {
        let next = field(&mut table[id as usize]);
        if next.0 == 0 {
            next.0 = id + 1;
            match self.len {
                0 => self.head = id,
                _ => field(&mut table[self.tail as usize]).0 = id + 1,
            }
            (self.tail, self.len) = (id, self.len + 1);
        }
    }

    #[inline]
    pub(super) fn pop<T>(
        &mut self,
        table: &mut [T],
        field: impl Fn(&mut T) -> &mut Next,
    ) -> Option<u32> {
        self.len = self.len.checked_sub(1)?;
        let id = self.head;
        self.head = core::mem::take(&mut field(&mut table[id as usize]).0) - 1;
        Some(id)
    }
}
