//! `counter [TIMES]`: each rank adds 1 ten thousand times, in a window and again in shared memory. Some
//! may be boards with the firmware `counter`.

mod counter;

use anyhow::{Context, Result};
use convoke::Rank;

fn main() -> Result<()> {
    let times = std::env::args().nth(1).map_or(Ok(10_000), |text| text.parse());
    let times = times.context("usage: counter [TIMES]")?;
    convoke::run(async |world| {
        let window = counter::in_a_window(world, times).await?;
        let dsm = counter::in_shared_memory(world, times).await?;
        if world.rank() == Rank(0) {
            println!("window = {window}\ndsm = {dsm}");
        }
        Ok(())
    })
}
