//! Memory that keeps matching quick however much is waiting.

/// What is indexed.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexTable {
    Posted,
    Unexpected { channel: u32 },
    Declined { peer: u32 },
    Communicators,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexKey {
    pub(crate) peer: u32,
    pub(crate) context: u32,
    pub(crate) tag: Option<u32>,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct IndexItem {
    pub(crate) place: u32,
    pub serial: u64,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Found,
    Pass,
    /// It will never be wanted.
    Stale,
}

/// Tables that have a queue of items for each key. `convoke-heap` has the one implementation. Without it,
/// a match takes time in proportion to the messages or receives that wait ahead of it.
pub trait Index {
    #[doc(hidden)]
    fn clear(&mut self, table: IndexTable);

    #[doc(hidden)]
    fn push(&mut self, table: IndexTable, key: IndexKey, item: IndexItem);

    /// How many items have been pushed since it was cleared, and the serial of the last or else 0.
    #[doc(hidden)]
    fn extent(&mut self, table: IndexTable) -> (usize, u64);

    /// The first item that `judge` finds. Stale ones ahead of it are dropped.
    #[doc(hidden)]
    fn find(
        &mut self,
        table: IndexTable,
        key: IndexKey,
        judge: &dyn Fn(IndexItem) -> Verdict,
    ) -> Option<IndexItem>;
}
