//! A reliable link's memory on a heap.

use convoke_core::internals::{ConnectionEntry, FragmentEntry, FragmentTables};
use convoke_core::transport::Fragments;

/// [`Fragments`] sized at run time. The fragments' bytes are committed only as they are used.
pub struct HeapFragments<A> {
    connections: Vec<ConnectionEntry<A>>,
    fragments: Vec<FragmentEntry>,
    bytes: Vec<u8>,
    spare: Vec<u8>,
}

impl<A: Clone> HeapFragments<A> {
    /// For each connection and direction, a `window` of fragments of so many `bytes`.
    pub fn new(connections: usize, window: usize, bytes: usize) -> Self {
        let fragments = 2 * connections * window;
        Self {
            connections: vec![ConnectionEntry::EMPTY; connections],
            fragments: vec![FragmentEntry::EMPTY; fragments],
            bytes: vec![0; fragments * bytes],
            spare: vec![0; FragmentEntry::OVERHEAD + bytes],
        }
    }
}

impl<A> Fragments<A> for HeapFragments<A> {
    fn tables(&mut self) -> FragmentTables<'_, A> {
        let Self { connections, fragments, bytes, spare } = self;
        FragmentTables { connections, fragments, bytes, spare }
    }
}
