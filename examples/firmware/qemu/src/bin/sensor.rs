//! A sensor that takes any rank in the job of a PC's `convoke run --external`.

#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_with_pcs(qemu_board::sensor::program())
}
