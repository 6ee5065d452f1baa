//! The sizes of a rank's tables and buffers.

use convoke_core::internals::Layout;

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
    pub(crate) fn channels(&self, size: usize) -> (usize, Layout) {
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
