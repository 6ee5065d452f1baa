//! A sensor that takes any rank in the job of a PC's `convoke run --external`.

#![no_std]
#![no_main]

use convoke_core::transport::Application;
use qemu_board::constants::{COORDINATOR, KEY, RANKS};

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::sensor::serve(&mut [COORDINATOR; RANKS], |link, seed| {
        defmt::info!("applying to the coordinator");
        link.apply(COORDINATOR, &Application::new(None, KEY, seed)).wait()
    })
}
