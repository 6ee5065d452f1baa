//! A sensor with one UDP socket, which finds a PC's `convoke run --job` by the job's name.

#![no_std]
#![no_main]

use qemu_board::constants::RANKS;
use qemu_board::udp::{Memory, serve};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: Memory<RANKS, 5> = Memory::EMPTY;

    serve(MEMORY, qemu_board::sensor::program())
}
