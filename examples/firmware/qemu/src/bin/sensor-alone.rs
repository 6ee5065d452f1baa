//! A sensor in a job of three boards and no PC. Its place in the table is its rank.

#![no_std]
#![no_main]

use core::net::{Ipv4Addr, SocketAddrV4};

use convoke_core::Rank;
use convoke_core::transport::Config;
use qemu_board::constants::{KEY, PORT};

const BOARDS: [Ipv4Addr; 3] =
    [Ipv4Addr::new(192, 0, 2, 11), Ipv4Addr::new(192, 0, 2, 12), Ipv4Addr::new(192, 0, 2, 13)];

#[cortex_m_rt::entry]
fn main() -> ! {
    let place = BOARDS.iter().position(|&board| board == qemu_board::address());
    let rank = Rank(defmt::unwrap!(place, "this board is not in the table") as u32);
    qemu_board::sensor::serve(&mut BOARDS.map(|board| SocketAddrV4::new(board, PORT)), |_, seed| {
        Ok(Config::new(rank, BOARDS.len() as u32, KEY, seed))
    })
}
