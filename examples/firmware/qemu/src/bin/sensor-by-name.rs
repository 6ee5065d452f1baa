//! A sensor on TCP, which finds a PC's `convoke run --job` by the job's name.

#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_by_name(qemu_board::sensor::program())
}
