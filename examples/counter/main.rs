//! `convoke run -n 4 counter`: each rank adds 1 ten thousand times, in a window and again in shared memory.

mod counter;

use convoke::{Rank, Result};

const TIMES: u32 = 10_000;

fn main() -> Result<()> {
    convoke::run(async |world| {
        let window = counter::in_a_window(world, TIMES).await?;
        let dsm = counter::in_shared_memory(world, TIMES).await?;
        if world.rank() == Rank(0) {
            println!("window = {window}\ndsm = {dsm}");
        }
        Ok(())
    })
}
