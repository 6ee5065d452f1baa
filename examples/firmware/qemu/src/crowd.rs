//! An allreduce and long broadcasts, for a job with many ranks. The tests' PC ranks compile this file too.

use convoke_core::{Comm, Rank, Result, Sum};

/// Rank 0 and the middle rank each broadcast `data`. It returns 1 + 2 + … + the job's size.
pub(crate) async fn program(world: &Comm<'_>, data: &mut [u32; 2048]) -> Result<u32> {
    for root in [0, world.size() as u32 / 2] {
        let words = || (root..).map(|number: u32| number.wrapping_mul(0x9e37_79b1));
        let is_root = world.rank() == Rank(root);
        data.iter_mut().zip(words()).for_each(|(to, word)| *to = if is_root { word } else { 0 });
        world.broadcast(Rank(root), data).await?;
        assert!(data.iter().zip(words()).all(|(got, word)| *got == word), "a broadcast is wrong");
    }
    let mut sum = [world.rank().0 + 1];
    world.allreduce(&mut sum, Sum).await?;
    Ok(sum[0])
}
