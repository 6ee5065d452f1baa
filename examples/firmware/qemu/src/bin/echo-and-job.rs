//! The echo, and beside it a rank that sends, receives and calls three collectives.

#![no_std]
#![no_main]

use core::pin::pin;

use convoke_core::transport::{
    Application, Driver, Engine, FixedScratch, FixedStorage, Local, Pool,
};
use convoke_core::{Comm, Instant, Rank, Result, Sum, Tag, job};
use convoke_smoltcp::TcpSockets;
use qemu_board::SocketMemory;
use qemu_board::constants::{COORDINATOR, KEY, PORT, RANKS};
use qemu_board::echo::Echo;
use smoltcp::iface::SocketStorage;
use static_cell::StaticCell;

/// Takes a number from its parent in the job's tree, and gives back its part in a sum.
async fn program(world: &Comm<'_>) -> Result<u32> {
    let (me, mut number) = (world.rank().0, [0u32]);
    let parent = Rank(me & me.wrapping_sub(1));
    world.barrier().await?;
    world.broadcast(Rank(0), &mut number).await?;
    world.send(parent, Tag(0), &number).await?;
    world.recv(parent, Tag(0), &mut number).await?;
    world.allreduce(&mut number, Sum).await?;
    Ok(number[0])
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: [SocketMemory; 5] = [[[0; _]; _]; _];
    static mut STORAGE: FixedStorage<RANKS, 5, 3> = FixedStorage::new();
    static PLACES: StaticCell<[SocketStorage; 5]> = StaticCell::new();

    // An empty place is not all zeros, so as a constant it would be kept in flash.
    let network = qemu_board::network(PLACES.init_with(Default::default));
    let [own, others @ ..] = MEMORY;
    let mut echo = Echo::new(network, own);
    let sockets = others.each_mut().map(|memory| network.add_socket(memory));
    let take_part = |seed| {
        let mut addresses = [COORDINATOR; RANKS];
        let mut link =
            Pool::new(TcpSockets::new(&network.0, sockets), &mut addresses, PORT, seed, echo);
        let config = link.apply(COORDINATOR, &Application::new(None, KEY, seed)).wait()?;
        let engine = Engine::new(config, link, STORAGE)?;
        let board = Local::new(engine, FixedScratch::<64>::default());
        board.block_on(pin!(job::run(&board, program)))?
    };
    match take_part(qemu_board::seed()) {
        Ok(sum) => defmt::info!("sum {=u32}", sum),
        Err(_) => defmt::error!("the job has failed"),
    }
    loop {
        network.idle(&mut echo, Instant::NEVER);
    }
}
