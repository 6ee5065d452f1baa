//! What the targets share: real ranks in one thread, with the fuzzer on the wires between them.

pub mod editing;
pub mod frames;
pub mod hostile;
pub mod programs;
pub mod wire;

use std::alloc::System;

/// An allocation that is sized by an unchecked length fails, which ends the run as a crash.
#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, 64 << 20);

/// Runs `read` on a file that holds `bytes`.
pub fn with_file<T>(bytes: &[u8], read: impl FnOnce(&std::path::Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for it");
    read(file.path())
}
