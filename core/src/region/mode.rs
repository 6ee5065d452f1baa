//! What a program chooses for a shared memory, and what it is told of one.

/// How the ranks may hold copies of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Mode {
    /// One copy, which moves to whoever reads or writes it. Sequentially consistent.
    Migrating = 1,
    /// Many readers, or one writer, for whom the other copies are invalidated. Sequentially consistent.
    OneWriter = 2,
    /// Each rank writes its own copy, and what it has changed is merged at locks and barriers. Release
    /// consistent: a write is sure to be seen only after a barrier, or by a later holder of a lock that
    /// its writer has unlocked since. Ranks that write different bytes of a page do not disturb each other.
    ManyWriters = 3,
}

/// What a shared memory has cost this rank so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// The times that it had to ask for a page, or for the right to write one.
    pub faults: u64,
    /// The pages whose bytes have come from another rank: for its cache, or back to their home.
    pub transfers: u64,
    /// The copies that it has lost to other ranks.
    pub invalidations: u64,
    /// The times that it has sent home its changes to a page, with many writers.
    pub diffs: u64,
    /// The messages that it has sent to other ranks, locks included. A page's bytes go with one.
    pub messages: u64,
}
