//! A TCP echo and nothing else: what Convoke's size is measured against.

#![no_std]
#![no_main]

use convoke_core::Instant;
use qemu_board::SocketMemory;
use qemu_board::echo::Echo;
use smoltcp::iface::SocketStorage;
use static_cell::StaticCell;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: SocketMemory = [[0; _]; _];
    static PLACES: StaticCell<[SocketStorage; 1]> = StaticCell::new();

    let network = qemu_board::network(PLACES.init_with(Default::default));
    let mut echo = Echo::new(network, MEMORY);
    loop {
        network.idle(&mut echo, Instant::NEVER);
    }
}
