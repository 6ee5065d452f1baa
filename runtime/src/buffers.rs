//! A rank's buffers. Most of them is never touched, so they should cost nothing but addresses.

use convoke_core::Result;
use convoke_heap::{HeapStorage, Limits};
use memmap2::{MmapMut, MmapOptions};

use crate::system_error;

pub(crate) type HostStorage = HeapStorage<MmapMut>;

pub(crate) fn storage(limits: &Limits, size: usize) -> Result<HostStorage> {
    let mapped = MmapOptions::new().len(limits.buffer_bytes(size)).no_reserve_swap().map_anon();
    let bytes = mapped.map_err(system_error("reserve a rank's buffers"))?;
    // With huge pages, the first byte of each buffer would commit 2 MiB. A kernel that has none refuses.
    #[cfg(target_os = "linux")]
    let _ = bytes.advise(memmap2::Advice::NoHugePage);
    Ok(HeapStorage::with_buffers(limits, size, bytes))
}
