//! The index for matching, which takes no memory until a queue is long.

use std::collections::VecDeque;

use convoke_core::internals::{Index, IndexItem, IndexKey, IndexTable, Verdict};
use foldhash::HashMap;

#[derive(Default)]
pub(crate) struct HeapIndex(HashMap<IndexTable, Table>);

#[derive(Default)]
struct Table {
    queues: HashMap<IndexKey, VecDeque<IndexItem>>,
    extent: (usize, u64),
}

impl Index for HeapIndex {
    fn clear(&mut self, table: IndexTable) {
        self.0.remove(&table);
    }

    fn push(&mut self, table: IndexTable, key: IndexKey, item: IndexItem) {
        let table = self.0.entry(table).or_default();
        table.queues.entry(key).or_default().push_back(item);
        table.extent = (table.extent.0 + 1, item.serial);
    }

    fn extent(&mut self, table: IndexTable) -> (usize, u64) {
        self.0.entry(table).or_default().extent
    }

    fn find(
        &mut self,
        table: IndexTable,
        key: IndexKey,
        judge: &dyn Fn(IndexItem) -> Verdict,
    ) -> Option<IndexItem> {
        let queues = &mut self.0.get_mut(&table)?.queues;
        let (queue, mut at) = (queues.get_mut(&key)?, 0);
        while let Some(&item) = queue.get(at) {
            match judge(item) {
                Verdict::Found => return Some(item),
                Verdict::Pass => at += 1,
                Verdict::Stale => _ = queue.remove(at),
            }
        }
        if queue.is_empty() {
            queues.remove(&key);
        }
        None
    }
}
