//! Where items and messages lie.

use core::ops::DerefMut;

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use super::Problem;

/// Room for one item, or for a message of several. On a board it is a `heapless::Vec<u8, N>`, with `N` at least
/// 128, and 64 more than its longest item's encoding.
pub trait Buffer: Default + DerefMut<Target = [u8]> {
    /// The most bytes that it can hold, which must be under 2³⁰.
    const CAPACITY: usize;

    /// Makes it `len` bytes long, which is within its capacity, and keeps those that it has.
    fn resize(&mut self, len: usize);

    /// Adds `bytes`, which fit.
    fn append(&mut self, bytes: &[u8]);

    /// Empties it, for what may be a long time.
    fn release(&mut self) {
        self.resize(0);
    }
}

impl<const N: usize> Buffer for heapless::Vec<u8, N> {
    const CAPACITY: usize = N;

    fn resize(&mut self, len: usize) {
        let _ = self.resize_default(len);
    }

    fn append(&mut self, bytes: &[u8]) {
        let _ = self.extend_from_slice(bytes);
    }
}

/// A rank with such buffers takes many items at once, and from any peer. Others take one, from the conductor.
pub(super) const fn has_large_buffers<B: Buffer>() -> bool {
    B::CAPACITY >= 1 << 26
}

#[inline]
pub(super) fn put<B: Buffer>(buffer: &mut B, bytes: &[u8]) -> Result<(), Problem> {
    if bytes.len() > B::CAPACITY - buffer.len() {
        return Err(Problem::TooLong);
    }
    buffer.append(bytes);
    Ok(())
}

struct Appending<'a, B>(&'a mut B);

impl<B: Buffer> Flavor for Appending<'_, B> {
    type Output = ();

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        put(self.0, bytes).or(Err(postcard::Error::SerializeBufferFull))
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(super) fn encode(buffer: &mut impl Buffer, value: &impl Serialize) -> Result<(), Problem> {
    postcard::serialize_with_flavor(value, Appending(buffer)).map_err(|error| match error {
        postcard::Error::SerializeBufferFull => Problem::TooLong,
        _ => Problem::Unencodable,
    })
}
