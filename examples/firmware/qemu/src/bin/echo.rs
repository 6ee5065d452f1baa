//! A TCP echo and nothing else: what Convoke's size is measured against.

#![no_std]
#![no_main]

use convoke_core::Instant;
use qemu_board::SocketMemory;
use qemu_board::echo::Echo;
use smoltcp::iface::SocketStorage;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut PLACES: [SocketStorage; 1] = [SocketStorage::EMPTY; _];
    static mut MEMORY: SocketMemory = [[0; _]; _];

    let network = qemu_board::network(PLACES);
    let mut echo = Echo::new(network, MEMORY);
    loop {
        network.idle(&mut echo, Instant::NEVER);
    }
}
