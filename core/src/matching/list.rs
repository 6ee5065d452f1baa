//! Lists threaded through the table of operations.

use super::OperationEntry;

/// The links for the list that an operation's phase puts it in.
pub(super) const QUEUE: usize = 0;
/// The links for the lists of operations that can go on.
pub(super) const ATTENTION: usize = 1;

/// One more than an entry's number, or 0 for none.
#[derive(Clone, Copy, Debug)]
struct Link(u32);

impl Link {
    const NONE: Self = Self(0);

    #[inline]
    fn get(self) -> Option<u32> {
        self.0.checked_sub(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Links {
    previous: Link,
    next: Link,
}

impl Links {
    pub(super) const NONE: Self = Self { previous: Link::NONE, next: Link::NONE };
}

/// A doubly linked list that uses each entry's `links[WHICH]`.
#[derive(Clone, Copy, Debug)]
pub(super) struct List<const WHICH: usize> {
    /// As if of an entry before the first and after the last.
    ends: Links,
    len: u32,
}

impl<const WHICH: usize> List<WHICH> {
    pub(super) const EMPTY: Self = Self { ends: Links::NONE, len: 0 };

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn first(&self) -> Option<u32> {
        self.ends.next.get()
    }

    pub(super) fn last(&self) -> Option<u32> {
        self.ends.previous.get()
    }

    #[inline]
    pub(super) fn after(entries: &[OperationEntry], id: u32) -> Option<u32> {
        entries[id as usize].links[WHICH].next.get()
    }

    pub(super) fn before(entries: &[OperationEntry], id: u32) -> Option<u32> {
        entries[id as usize].links[WHICH].previous.get()
    }

    /// The first entry that satisfies `test`.
    #[inline]
    pub(super) fn find(
        &self,
        entries: &[OperationEntry],
        test: impl Fn(&OperationEntry) -> bool,
    ) -> Option<u32> {
        let mut id = self.first()?;
        while !test(&entries[id as usize]) {
            id = Self::after(entries, id)?;
        }
        Some(id)
    }

    #[inline]
    fn links<'a>(&'a mut self, entries: &'a mut [OperationEntry], of: Link) -> &'a mut Links {
        of.get().map_or(&mut self.ends, |id| &mut entries[id as usize].links[WHICH])
    }

    #[inline]
    fn insert(&mut self, entries: &mut [OperationEntry], id: u32, between: Links) {
        entries[id as usize].links[WHICH] = between;
        self.links(entries, between.previous).next = Link(id + 1);
        self.links(entries, between.next).previous = Link(id + 1);
        self.len += 1;
    }

    #[inline]
    pub(super) fn push(&mut self, entries: &mut [OperationEntry], id: u32) {
        self.insert(entries, id, Links { previous: self.ends.previous, next: Link::NONE });
    }

    #[inline]
    pub(super) fn push_front(&mut self, entries: &mut [OperationEntry], id: u32) {
        self.insert(entries, id, Links { previous: Link::NONE, next: self.ends.next });
    }

    #[inline]
    pub(super) fn remove(&mut self, entries: &mut [OperationEntry], id: u32) {
        let Links { previous, next } = entries[id as usize].links[WHICH];
        self.links(entries, previous).next = next;
        self.links(entries, next).previous = previous;
        self.len -= 1;
    }
}
