//! Adds to a window and to shared memory, in a job of up to 4 with PCs that run the example `counter`.

#![no_std]
#![no_main]

use convoke_core::transport::FixedRegions;
use qemu_board::jobs::{serve_with_pcs_in, storage};
use static_cell::ConstStaticCell as Static;

#[path = "../../../../counter/counter.rs"]
mod counter;

const TIMES: u32 = 50;

#[cortex_m_rt::entry]
fn main() -> ! {
    static REGIONS: Static<FixedRegions<4, 320, 1>> = Static::new(FixedRegions::new());

    serve_with_pcs_in((storage(), REGIONS.take()), async |world| {
        let window = counter::in_a_window(world, TIMES).await?;
        let dsm = counter::in_shared_memory(world, TIMES).await?;
        defmt::info!("window = {}, dsm = {}", window, dsm);
        Ok(())
    })
}
