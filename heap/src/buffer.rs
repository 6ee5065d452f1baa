//! A flow's buffers on a PC.

use std::ops::{Deref, DerefMut};

use convoke_core::flow::Buffer;

/// An item's entry keeps so many bytes for the next, which spares small items the allocator.
const KEPT: usize = 256;

/// A [`Buffer`] that grows, to under 1 GiB.
#[derive(Clone, Debug, Default)]
pub struct HeapBuffer(Vec<u8>);

impl Deref for HeapBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for HeapBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Buffer for HeapBuffer {
    const CAPACITY: usize = (1 << 30) - 1;

    #[inline]
    fn resize(&mut self, len: usize) {
        self.0.resize(len, 0);
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn release(&mut self) {
        if self.0.capacity() > KEPT { self.0 = Vec::new() } else { self.0.clear() }
    }
}
