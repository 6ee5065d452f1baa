//! A link's ability to share memory with the ranks of its host.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use std::boxed::Box;

/// Memory that other processes may have mapped too.
pub type Words = Box<dyn Deref<Target = [AtomicU64]> + Send + Sync>;

/// Makes and finds such memory. Its `name` tells it from any other.
pub trait Mapper: Sync {
    /// At least so many `bytes` of zeros, and their *place*, which is not 0 and has 45 bits. It holds while they last.
    fn create(&self, name: &str, bytes: usize) -> Option<(Words, u64)>;

    /// What a rank of this host has created, unless this process may not have it.
    fn open(&self, name: &str, place: u64) -> Option<Words>;
}
