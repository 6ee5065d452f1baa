//! `crowd-32` with room for only 8 ranks. The difference is what 24 idle peers cost.

#![no_std]
#![no_main]

#[path = "../crowd.rs"]
mod crowd;

use qemu_board::udp::{Memory, serve};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: Memory<8, 7> = Memory::EMPTY;
    static mut DATA: [u32; 2048] = [0; _];

    serve(MEMORY, async |world| {
        crowd::program(world, DATA).await.map(|sum| defmt::info!("sum {=u32}", sum))
    })
}
