//! A link's ability to read a long message straight from its sender's memory.

/// Reads the memory of the rank at the other end of one channel.
pub trait SingleCopy {
    /// The least length of a payload for which that may pay.
    fn least(&self) -> usize;

    /// The peer is about to be told where this `payload` lies.
    fn expose(&mut self, _payload: &[u8]) {}

    /// Whether to read a payload of `len` bytes so, and not from the stream. A sender that is busy has
    /// a receive in progress too.
    fn prefers(&mut self, len: u64, is_sender_busy: bool) -> bool;

    /// Fills `into` from `address`, and returns whether it could. The sender may have freed that
    /// memory, which must do no harm: the bytes count only once it has said that it has not.
    fn pull(&mut self, address: u64, into: &mut [u8]) -> bool;
}
