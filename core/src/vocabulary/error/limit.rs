//! What can run out.

/// A part of a rank's storage that has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Limit {
    /// The ranks that the storage has room for.
    #[error("the job has more ranks than the storage holds: raise the limit `ranks`")]
    Ranks,
    /// Peers connected at once.
    #[error("this rank talks to too many peers: raise the limit `connections`")]
    Connections,
    /// Sends, receives and timers started at once.
    #[error("too many operations are in progress: raise the limit `operations`")]
    Operations,
    /// Collectives started at once.
    #[error("too many collectives are in progress: raise the limit `collectives`")]
    Collectives,
    /// Communicators that exist at once.
    #[error("there are too many communicators: drop some, or raise the limit `communicators`")]
    Communicators,
    /// The bytes of one scratch block.
    #[error(
        "a value, view, element or list of ranks does not fit in a scratch block: raise the limit `scratch`, or on a PC for a collective's element `segment`"
    )]
    Scratch,
    /// Scratch blocks lent at once.
    #[error("every scratch block is in use: raise the limit `scratch_blocks`")]
    ScratchBlocks,
    /// The bytes of a connection's buffers.
    #[error("a connection's buffers cannot hold a handshake: raise the limit `buffer`")]
    Buffer,
    /// A node's messages that wait to leave on one link.
    #[error("too many of a node's messages wait for one neighbour: raise its slots' `QUEUE`")]
    SlotQueue,
    /// The bytes of a node's message.
    #[error("a node's message is too long: raise its slots' `BYTES`")]
    SlotBytes,
    /// The edges that a node can gather.
    #[error("the graph has more edges than the node's list holds: give it a longer one")]
    Edges,
    /// Windows and shared memories that are open at once.
    #[error(
        "no room is left for a window or shared memory: close one, or raise the limit `regions`"
    )]
    Regions,
    /// The bytes of this rank's part of one.
    #[error("this rank has too little memory for its part of a window or shared memory")]
    RegionBytes,
    /// The pages that a shared memory can cache.
    #[error("a shared memory needs room for a page: raise the limit `cache`")]
    Cache,
    /// The locks of a window or a shared memory, on a board.
    #[error("a window or shared memory has too many locks: raise the limit `locks`")]
    Locks,
}
