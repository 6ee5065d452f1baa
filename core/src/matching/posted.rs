//! The posted queue: receives and probes that have no match, oldest first.

use super::OperationEntry;
use super::list::{List, QUEUE};
use crate::vocabulary::HOSTED;

/// A power of two. A board has few receives, and no room for this.
const BUCKETS: usize = if HOSTED { 128 } else { 0 };

pub(super) struct Posted {
    pub(super) list: List<QUEUE>,
    /// For the tags that end alike: how many entries select one, and the exclusive or of those entries' numbers.
    buckets: [[u32; 2]; BUCKETS],
    /// How many take any tag.
    wildcards: u32,
}

impl Posted {
    pub(super) const EMPTY: Self =
        Self { list: List::EMPTY, buckets: [[0; 2]; BUCKETS], wildcards: 0 };

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn push(&mut self, entries: &mut [OperationEntry], id: u32) {
        self.count(entries, id, 1);
        self.list.push(entries, id);
    }

    /// The entry must still say what it selects.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn remove(&mut self, entries: &mut [OperationEntry], id: u32) {
        self.count(entries, id, -1);
        self.list.remove(entries, id);
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn count(&mut self, entries: &[OperationEntry], id: u32, change: i32) {
        if !HOSTED {
            return;
        }
        match entries[id as usize].tag_filter().and_then(|tag| self.buckets.get_mut(bucket(tag))) {
            Some([count, ids]) => (*count, *ids) = (count.wrapping_add_signed(change), *ids ^ id),
            None => self.wildcards = self.wildcards.wrapping_add_signed(change),
        }
    }

    /// If that can be told without a search: the only entry that could select a message with this tag, or that none could.
    #[inline]
    pub(super) fn sole(&self, tag: u32) -> Option<Option<u32>> {
        let &[count, id] = self.buckets.get(bucket(tag)).filter(|_| self.wildcards == 0)?;
        (count <= 1).then_some((count == 1).then_some(id))
    }
}

#[inline]
fn bucket(tag: u32) -> usize {
    tag as usize & BUCKETS.wrapping_sub(1)
}
