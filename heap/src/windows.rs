//! A reliable link's memory on a heap.

use convoke_core::internals::{ConnectionEntry, FragmentEntry, WindowTables};
use convoke_core::transport::Windows;

/// [`Windows`] sized at run time. The fragments' bytes are committed only as they are used.
pub struct HeapWindows<A> {
    connections: Vec<ConnectionEntry<A>>,
    fragments: Vec<FragmentEntry>,
    bytes: Vec<u8>,
}

impl<A: Clone> HeapWindows<A> {
    /// For each connection and direction, a `window` of fragments of so many `bytes`.
    pub fn new(connections: usize, window: usize, bytes: usize) -> Self {
        let fragments = 2 * connections * window;
        Self {
            connections: vec![ConnectionEntry::EMPTY; connections],
            fragments: vec![FragmentEntry::EMPTY; fragments],
            bytes: vec![0; fragments * bytes],
        }
    }
}

impl<A> Windows<A> for HeapWindows<A> {
    fn tables(&mut self) -> WindowTables<'_, A> {
        let Self { connections, fragments, bytes } = self;
        WindowTables { connections, fragments, bytes }
    }
}
