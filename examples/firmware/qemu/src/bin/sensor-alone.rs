//! A sensor in a job of three boards and no PC.

#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_alone::<3>(qemu_board::sensor::program())
}
