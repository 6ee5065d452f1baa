//! A rank's memory on a heap, sized at run time, for the transports that have one.
//!
//! Buffers are reserved at the start and left untouched until used, so the system commits only
//! the pages that a program needs. Nothing is allocated for a message, unless many wait ahead of it.

mod buffer;
mod edges;
mod fragments;
mod index;
mod regions;
mod scratch;

use std::ops::DerefMut;

use convoke_core::internals::{
    BacklogEntry, CallEntry, ChannelEntry, CommunicatorEntry, LaneEntry, Layout, OperationEntry,
    PeerEntry, ServiceEntry, Tables,
};
use convoke_core::transport::Storage;

pub use self::buffer::HeapBuffer;
pub use self::edges::Edges;
pub use self::fragments::HeapFragments;
use self::index::HeapIndex;
use self::regions::HeapRegions;
#[doc(hidden)]
pub use self::regions::Mapped;
pub use self::scratch::HeapScratch;
#[doc(hidden)]
pub use self::scratch::{Blocks, Lock};

/// How much memory a rank may use. Running out is an error that names one of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Sends, receives, probes and deadlines in progress at once, at about 160 bytes each.
    pub operations: usize,
    /// Collectives in progress at once. As many past ones are remembered, to explain a mismatch.
    pub collectives: usize,
    /// Communicators that exist at once, beside the world's.
    pub communicators: usize,
    /// Peers connected at once. If any rank cannot connect to all others, collectives keep to a
    /// tree, in which a rank has at most log₂ of the job's size as neighbours.
    pub connections: usize,
    /// The bytes of each connection's write buffer, and so the longest chunk of a payload.
    pub buffer: usize,
    /// The bytes that each peer may send ahead of their receives, counting 48 for each message.
    /// A message of more than a quarter of this, or than `buffer`, waits for its receive.
    pub credit: usize,
    /// The credit of all peers together. In a large job, each gets its share of this.
    pub total_credit: usize,
    /// The bytes of the scratch block through which collectives stream.
    pub segment: usize,
    /// The bytes to which a scratch block may grow, and so the longest serde value or view.
    pub scratch: usize,
    /// Scratch blocks lent at once: one to each reduction, serde value, view and `sendrecv_replace`.
    pub scratch_blocks: usize,
    /// Windows and shared memories that are open at once.
    pub regions: usize,
    /// The pages that each shared memory caches, unless it is transparent and so has room for all.
    pub cache: usize,
}

impl Limits {
    /// What a PC gets unless it asks for something else.
    pub const HOST: Self = Self {
        operations: 1 << 20,
        collectives: 256,
        communicators: 2048,
        connections: usize::MAX,
        // With its header, a chunk fills eight packets on loopback and no ninth.
        buffer: (508 << 10) + 256,
        credit: 1 << 20,
        total_credit: 64 << 20,
        segment: 512 << 10,
        scratch: 1 << 30,
        scratch_blocks: 4096,
        regions: 1024,
        cache: 1 << 20,
    };

    /// The smallest buffers that work, and no credit at all. A program that runs with these relies
    /// on no buffering.
    pub const SMALLEST: Self =
        Self { buffer: Layout::MIN_BUFFER, credit: 0, segment: 64, ..Self::HOST };

    /// How many a rank has in a job of `size`, and their buffers.
    fn channels(&self, size: usize) -> (usize, Layout) {
        // Two ranks that dial each other at once have two connections for a moment.
        let channels = self.connections.min(2 * size + SPARE_CHANNELS) + 2;
        let credit = self.credit.min(self.total_credit / size.max(1));
        (channels, Layout { read: self.buffer.min(READ_BUFFER), write: self.buffer, credit })
    }

    /// What all those buffers take.
    #[doc(hidden)]
    pub fn buffer_bytes(&self, size: usize) -> usize {
        let (channels, layout) = self.channels(size);
        channels.saturating_mul(layout.total())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::HOST
    }
}

/// Several of the longest records. A connection that is not sealed touches only the start.
const READ_BUFFER: usize = 256 << 10;
/// Channels for strangers in their handshake.
const SPARE_CHANNELS: usize = 16;

/// An engine's [`Storage`] on the heap. Its connections' buffers are in `B`.
pub struct HeapStorage<B = Vec<u8>> {
    operations: Vec<OperationEntry>,
    max_operations: usize,
    peers: Vec<PeerEntry>,
    backlogs: Vec<BacklogEntry>,
    services: Vec<ServiceEntry>,
    channels: Vec<ChannelEntry>,
    lanes: Vec<LaneEntry>,
    calls: Vec<CallEntry>,
    communicators: Vec<CommunicatorEntry>,
    max_communicators: usize,
    /// The channels' buffers, and from `queues_at` on their unexpected queues.
    bytes: B,
    queues_at: usize,
    layout: Layout,
    regions: HeapRegions,
    index: HeapIndex,
}

impl HeapStorage {
    /// Storage for one rank of a job of `size`.
    pub fn new(limits: &Limits, size: usize) -> Self {
        Self::with_buffers(limits, size, vec![0; limits.buffer_bytes(size)])
    }
}

impl<B> HeapStorage<B> {
    /// The same, with [`Limits::buffer_bytes`] zeros from elsewhere.
    #[doc(hidden)]
    pub fn with_buffers(limits: &Limits, size: usize, bytes: B) -> Self {
        let (channels, layout) = limits.channels(size);
        Self {
            operations: Vec::new(),
            max_operations: limits.operations.min(i32::MAX as usize),
            peers: vec![PeerEntry::EMPTY; size],
            backlogs: vec![BacklogEntry::EMPTY; size],
            services: vec![ServiceEntry::EMPTY; size],
            channels: vec![ChannelEntry::EMPTY; channels],
            lanes: vec![LaneEntry::EMPTY; channels],
            calls: vec![CallEntry::EMPTY; limits.collectives],
            communicators: Vec::new(),
            max_communicators: limits.communicators,
            bytes,
            queues_at: channels * (layout.total() - layout.credit),
            layout,
            regions: HeapRegions::new(limits),
            index: HeapIndex::default(),
        }
    }
}

impl<B: DerefMut<Target = [u8]>> Storage for HeapStorage<B> {
    #[inline(always)]
    fn tables(&mut self) -> Tables<'_> {
        let (buffers, queues) = self.bytes.split_at_mut_checked(self.queues_at).unwrap_or_default();
        Tables {
            operations: &mut self.operations,
            peers: &mut self.peers,
            backlogs: &mut self.backlogs,
            services: &mut self.services,
            channels: &mut self.channels,
            lanes: &mut self.lanes,
            calls: &mut self.calls,
            communicators: &mut self.communicators,
            buffers,
            queues,
            layout: self.layout,
            regions: Some(&mut self.regions),
            index: Some(&mut self.index),
        }
    }

    fn grow(&mut self) {
        let len = (2 * self.operations.len()).max(128).min(self.max_operations);
        self.operations.resize(len, OperationEntry::EMPTY);
    }

    fn grow_communicators(&mut self) {
        let len = (2 * self.communicators.len()).max(2).min(self.max_communicators);
        self.communicators.resize(len, CommunicatorEntry::EMPTY);
    }
}
