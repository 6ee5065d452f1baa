//! Lists threaded through the table of operations.

use super::OperationEntry;

/// No entry, no channel, no record; and as a peer, any.
pub(super) const NIL: u32 = u32::MAX;

/// The links for the list that an operation's state puts it in.
pub(super) const QUEUE: usize = 0;
/// The links for the lists of operations that can go on.
pub(super) const ATTENTION: usize = 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Links {
    previous: u32,
    pub(super) next: u32,
}

impl Links {
    pub(super) const NONE: Self = Self { previous: NIL, next: NIL };
}

/// A doubly linked list that uses each entry's `links[WHICH]`.
#[derive(Clone, Copy, Debug)]
pub(super) struct List<const WHICH: usize> {
    head: u32,
    tail: u32,
}

impl<const WHICH: usize> List<WHICH> {
    pub(super) const EMPTY: Self = Self { head: NIL, tail: NIL };

    pub(super) fn first(&self) -> Option<u32> {
        (self.head != NIL).then_some(self.head)
    }

    pub(super) fn after(slots: &[OperationEntry], id: u32) -> Option<u32> {
        Some(slots[id as usize].links[WHICH].next).filter(|&next| next != NIL)
    }

    pub(super) fn last(&self) -> Option<u32> {
        (self.tail != NIL).then_some(self.tail)
    }

    pub(super) fn before(slots: &[OperationEntry], id: u32) -> Option<u32> {
        Some(slots[id as usize].links[WHICH].previous).filter(|&previous| previous != NIL)
    }

    pub(super) fn iter(self, slots: &[OperationEntry]) -> impl Iterator<Item = u32> {
        core::iter::successors(self.first(), |&id| Self::after(slots, id))
    }

    /// The first entry that satisfies `test`.
    pub(super) fn find(
        &self,
        slots: &[OperationEntry],
        test: impl Fn(&OperationEntry) -> bool,
    ) -> Option<u32> {
        self.iter(slots).find(|&id| test(&slots[id as usize]))
    }

    pub(super) fn push(&mut self, slots: &mut [OperationEntry], id: u32) {
        slots[id as usize].links[WHICH] = Links { previous: self.tail, next: NIL };
        match self.tail {
            NIL => self.head = id,
            tail => slots[tail as usize].links[WHICH].next = id,
        }
        self.tail = id;
    }

    pub(super) fn push_front(&mut self, slots: &mut [OperationEntry], id: u32) {
        slots[id as usize].links[WHICH] = Links { previous: NIL, next: self.head };
        match self.head {
            NIL => self.tail = id,
            head => slots[head as usize].links[WHICH].previous = id,
        }
        self.head = id;
    }

    pub(super) fn remove(&mut self, slots: &mut [OperationEntry], id: u32) {
        let Links { previous, next } = slots[id as usize].links[WHICH];
        match previous {
            NIL => self.head = next,
            _ => slots[previous as usize].links[WHICH].next = next,
        }
        match next {
            NIL => self.tail = previous,
            _ => slots[next as usize].links[WHICH].previous = previous,
        }
    }
}
