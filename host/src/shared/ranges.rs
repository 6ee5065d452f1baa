//! Which addresses are transparent memory, in a form that a signal handler may search.
//!
//! The handler runs for every segmentation fault, so also for a stack overflow in the allocator or under a
//! lock. Therefore the list only grows, its entries are used again, and an entry's range is behind a
//! sequence lock, which a reader need not wait for.

use std::iter::successors;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock};

/// A value for each of some disjoint ranges of addresses. It is the first entry of the list.
pub(super) struct Ranges<T> {
    /// Odd while `start` and `end` change.
    version: AtomicUsize,
    start: AtomicUsize,
    end: AtomicUsize,
    /// Its lock also keeps two writers of the range apart.
    value: Mutex<Option<T>>,
    next: OnceLock<Box<Self>>,
}

impl<T: Clone> Ranges<T> {
    pub(super) const fn new() -> Self {
        Self {
            version: AtomicUsize::new(0),
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            value: Mutex::new(None),
            next: OnceLock::new(),
        }
    }

    pub(super) fn insert(&self, range: Range<usize>, value: T) {
        let mut entry = self;
        loop {
            if let vacant @ None = &mut *entry.lock() {
                *vacant = Some(value);
                return entry.set(range);
            }
            entry = entry.next.get_or_init(|| Box::new(Self::new()));
        }
    }

    /// Takes out the range that has `address`.
    pub(super) fn remove(&self, address: usize) -> Option<T> {
        let entry = self.entry(address)?;
        let mut value = entry.lock();
        entry.covers(address).then(|| (entry.set(0..0), value.take()).1)?
    }

    /// The value of the range that has `address`. If there is none, it neither locks nor allocates.
    pub(super) fn get(&self, address: usize) -> Option<T> {
        let entry = self.entry(address)?;
        let value = entry.lock();
        entry.covers(address).then(|| value.clone())?
    }

    fn entry(&self, address: usize) -> Option<&Self> {
        successors(Some(self), |entry| entry.next.get().map(|next| &**next))
            .find(|entry| entry.covers(address))
    }

    /// A range that is just coming or going covers nothing, since nobody may use its memory then.
    fn covers(&self, address: usize) -> bool {
        let version = self.version.load(SeqCst);
        let range = self.start.load(SeqCst)..self.end.load(SeqCst);
        range.contains(&address)
            && version.is_multiple_of(2)
            && version == self.version.load(SeqCst)
    }

    fn set(&self, range: Range<usize>) {
        self.version.fetch_add(1, SeqCst);
        self.start.store(range.start, SeqCst);
        self.end.store(range.end, SeqCst);
        self.version.fetch_add(1, SeqCst);
    }

    fn lock(&self) -> MutexGuard<'_, Option<T>> {
        self.value.lock().expect("nothing panics under this lock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strange_address_is_told_while_every_lock_is_held() {
        let ranges = Ranges::new();
        ranges.insert(10..20, 'a');
        ranges.insert(30..40, 'b');
        let _held = (ranges.lock(), ranges.next.get().unwrap().lock());
        assert_eq!([0, 9, 20, 29, 40].map(|address| ranges.get(address)), [None; 5]);
    }

    #[test]
    fn an_entry_is_used_again() {
        let ranges = Ranges::new();
        ranges.insert(10..20, 'a');
        ranges.insert(30..40, 'b');
        assert_eq!(ranges.remove(10), Some('a'));
        ranges.insert(50..60, 'c');
        assert_eq!([10, 39, 50].map(|address| ranges.get(address)), [None, Some('b'), Some('c')]);
        assert!(ranges.next.get().unwrap().next.get().is_none());
    }
}
