//! Every rank adds to one counter, in two ways. PCs and boards run this same code.

use convoke_core::shared::{Mode, Sharing};
use convoke_core::{Comm, Rank, Result};

/// By fetch-and-add in rank 0's window. Returns what this rank reads there in the end.
pub(crate) async fn in_a_window(world: &Comm<'_>, times: u32) -> Result<u64> {
    let window = world.window::<u64>(usize::from(world.rank() == Rank(0))).await?;
    for _ in 0..times {
        window.fetch_and_add(Rank(0), 0, 1).await?;
    }
    window.fence().await?;
    let mut total = [0];
    window.get(Rank(0), 0, &mut total).await?;
    window.close().await?;
    Ok(total[0])
}

/// By reading and writing shared memory, under a lock. Returns what this rank reads in the end.
pub(crate) async fn in_shared_memory(world: &Comm<'_>, times: u32) -> Result<u64> {
    let memory = world.share::<u64>(1, Sharing::new(Mode::Migrating).page(64)).await?;
    for _ in 0..times {
        memory.lock(0).await?;
        let count = memory.load(0).await?;
        memory.store(0, count + 1).await?;
        memory.unlock(0).await?;
    }
    memory.barrier().await?;
    let total = memory.load(0).await?;
    memory.close().await?;
    Ok(total)
}
