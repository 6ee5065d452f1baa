//! A rank's memory on a heap, sized at run time, for the transports that have one.
//!
//! Buffers are reserved at the start and left untouched until used, so the system commits only
//! the pages that a program needs. Nothing is allocated for a message, unless many wait ahead of it.

mod buffer;
mod edges;
mod fragments;
mod index;
mod limits;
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
pub use self::limits::Limits;
use self::regions::HeapRegions;
#[doc(hidden)]
pub use self::regions::Mapped;
pub use self::scratch::HeapScratch;
#[doc(hidden)]
pub use self::scratch::{Blocks, Lock};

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
