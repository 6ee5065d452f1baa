//! One of up to 32 ranks, over UDP.

#![no_std]
#![no_main]

#[path = "../crowd.rs"]
mod crowd;

use qemu_board::udp::{Memory, serve};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: Memory<32, 7> = Memory::EMPTY;
    static mut DATA: [u32; 2048] = [0; _];

    serve(MEMORY, async |world| {
        crowd::program(world, DATA).await.map(|sum| defmt::info!("sum {=u32}", sum))
    })
}
