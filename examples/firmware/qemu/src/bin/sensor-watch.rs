//! A sensor in a job that outlives resets: its own, other boards' and the PC's.

#![no_std]
#![no_main]

use self::watch::{Reading, watch};

#[path = "../../../../sensors/watch.rs"]
mod watch;

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_for_months(async |world| {
        let report = |Reading { round, members, mean }| {
            defmt::info!("round {}: mean {} of ranks {=u32:b}", round, mean, members);
        };
        watch(world, u32::MAX, report).await
    })
}
