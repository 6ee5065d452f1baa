//! The memory of a rank. All of it is the caller's.

use crate::matching::hashing::Index;
use crate::matching::{BacklogEntry, LaneEntry, OperationEntry};
use crate::peers::{ChannelEntry, PeerEntry};
use crate::region::tables::Regions;
use crate::service::ServiceEntry;
use crate::service::audit::{CallEntry, CommunicatorEntry};
use crate::vocabulary::linking::QUEUES;
use crate::wire::frame::SLACK;

/// The sizes of one channel's three buffers, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Holds frames that have been read, and a sealed connection's records. Other long payloads bypass it.
    pub read: usize,
    /// Holds frames that wait to be written. Also the longest chunk of a payload, and so the
    /// longest message that can be sent before its receive has started.
    pub write: usize,
    /// Holds messages that wait for their receive, at 48 bytes each and their payload. May be 0.
    pub credit: usize,
}

impl Layout {
    /// The least that `read` and `write` may be.
    pub const MIN_BUFFER: usize = crate::wire::frame::MIN_BUFFER;

    /// The bytes that a channel's read buffer and write buffer take.
    pub const fn buffers(self) -> [usize; 2] {
        [self.read + SLACK, self.write + SLACK]
    }

    /// The bytes that a channel takes.
    pub const fn total(self) -> usize {
        self.buffers()[0] + self.buffers()[1] + self.credit
    }
}

/// An engine's memory, lent for one call.
#[allow(missing_docs, reason = "tables of one length share a comment")]
pub struct Tables<'a> {
    /// One for each send, receive, probe and timer in progress.
    pub operations: &'a mut [OperationEntry],
    /// Of each of these, one for each rank of the job.
    pub peers: &'a mut [PeerEntry],
    pub backlogs: &'a mut [BacklogEntry],
    pub services: &'a mut [ServiceEntry],
    /// Of each of these, one for each connection, one for messages to oneself, and at least one for handshakes.
    pub channels: &'a mut [ChannelEntry],
    pub lanes: &'a mut [LaneEntry],
    /// One for each collective in progress. The rest remember past calls, to report a mismatch.
    pub calls: &'a mut [CallEntry],
    /// One for each communicator beside the world's.
    pub communicators: &'a mut [CommunicatorEntry],
    /// For each channel, its read and write buffers; and its unexpected queue.
    pub buffers: &'a mut [u8],
    pub queues: &'a mut [u8],
    /// How each channel's bytes are divided.
    pub layout: Layout,
    /// Room for windows and shared memories, if there is any.
    pub regions: Option<&'a mut dyn Regions>,
    /// Room for an index of long queues, if there is any.
    pub index: Option<&'a mut dyn Index>,
}

/// Owns an engine's memory: a [`FixedStorage`], or the `HeapStorage` of `convoke-heap`. Only Convoke implements it.
pub trait Storage {
    /// Lends the tables: the same ones each time, with what the engine left in them.
    #[doc(hidden)]
    fn tables(&mut self) -> Tables<'_>;

    /// Every operation entry is in use: append more, if possible.
    #[doc(hidden)]
    fn grow(&mut self) {}

    /// The same for the entries of communicators.
    #[doc(hidden)]
    fn grow_communicators(&mut self) {}
}

/// [`Storage`] whose sizes are fixed when the program is compiled.
///
/// `RANKS` is the largest job, and `OPERATIONS` the most that are in progress at once (a
/// collective takes up to 8). `CHANNELS` is 2 more than the limit `connections`. Each channel has
/// two buffers of `BUFFER` bytes and 32 more, and `CREDIT` bytes for waiting messages, at 48 each and their payload.
/// `BUFFER` is at least 80, and a longer message waits for its receive.
pub struct FixedStorage<
    const RANKS: usize,
    const CHANNELS: usize,
    const OPERATIONS: usize = 8,
    const BUFFER: usize = { Layout::MIN_BUFFER },
    const CREDIT: usize = 0,
    const COLLECTIVES: usize = 2,
    const COMMUNICATORS: usize = 0,
> {
    operations: [OperationEntry; OPERATIONS],
    peers: [PeerEntry; RANKS],
    backlogs: [BacklogEntry; RANKS],
    services: [ServiceEntry; RANKS],
    channels: [ChannelEntry; CHANNELS],
    lanes: [LaneEntry; CHANNELS],
    calls: [CallEntry; COLLECTIVES],
    communicators: [CommunicatorEntry; COMMUNICATORS],
    buffers: [[Buffer<BUFFER>; 2]; CHANNELS],
    queues: [[u8; CREDIT]; CHANNELS],
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
struct Buffer<const N: usize>([u8; N], [u8; SLACK]);

impl<
    const R: usize,
    const N: usize,
    const O: usize,
    const B: usize,
    const C: usize,
    const K: usize,
    const G: usize,
> FixedStorage<R, N, O, B, C, K, G>
{
    /// Empty storage.
    #[allow(clippy::new_without_default, reason = "it is large, and meant for a static")]
    pub const fn new() -> Self {
        Self {
            operations: [const { OperationEntry::EMPTY }; O],
            peers: [PeerEntry::EMPTY; R],
            backlogs: [BacklogEntry::EMPTY; R],
            services: [ServiceEntry::EMPTY; R],
            channels: [ChannelEntry::EMPTY; N],
            lanes: [LaneEntry::EMPTY; N],
            calls: [CallEntry::EMPTY; K],
            communicators: [CommunicatorEntry::EMPTY; G],
            buffers: [[Buffer([0; B], [0; SLACK]); 2]; N],
            queues: [[0; C]; N],
        }
    }
}

impl<
    const R: usize,
    const N: usize,
    const O: usize,
    const B: usize,
    const C: usize,
    const K: usize,
    const G: usize,
> Storage for FixedStorage<R, N, O, B, C, K, G>
{
    fn tables(&mut self) -> Tables<'_> {
        if C > 0 {
            QUEUES.link();
        }
        Tables {
            operations: &mut self.operations,
            peers: &mut self.peers,
            backlogs: &mut self.backlogs,
            services: &mut self.services,
            channels: &mut self.channels,
            lanes: &mut self.lanes,
            calls: &mut self.calls,
            communicators: &mut self.communicators,
            buffers: bytemuck::bytes_of_mut(&mut self.buffers),
            queues: self.queues.as_flattened_mut(),
            layout: Layout { read: B, write: B, credit: C },
            regions: None,
            index: None,
        }
    }
}

impl<S: Storage> Storage for &mut S {
    fn tables(&mut self) -> Tables<'_> {
        (**self).tables()
    }

    fn grow(&mut self) {
        (**self).grow();
    }

    fn grow_communicators(&mut self) {
        (**self).grow_communicators();
    }
}

impl<S: Storage, R: Regions> Storage for (S, &mut R) {
    fn tables(&mut self) -> Tables<'_> {
        Tables { regions: Some(self.1), ..self.0.tables() }
    }

    fn grow(&mut self) {
        self.0.grow();
    }

    fn grow_communicators(&mut self) {
        self.0.grow_communicators();
    }
}
