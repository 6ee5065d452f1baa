//! A board's life: one job after another.

use core::net::{Ipv4Addr, SocketAddrV4};
use core::pin::pin;
use core::time::Duration;

use convoke_core::transport::{
    Application, Clock, Config, Driver, Engine, FixedScratch, FixedStorage, Local, Pool,
};
use convoke_core::{Comm, Rank, Result, job};
use convoke_smoltcp::TcpSockets;
use smoltcp::iface::SocketStorage;
use static_cell::ConstStaticCell as Static;

use crate::constants::{COORDINATOR, KEY, PORT, RANKS};
use crate::ethernet::Ethernet;
use crate::{SocketMemory, Timer, log_peak_stack, network, seed};

/// Collectives among 8 ranks need 3 connections, and one more socket listens.
const CONNECTIONS: usize = 3;
const SOCKETS: usize = CONNECTIONS + 1;

type Storage = FixedStorage<RANKS, { CONNECTIONS + 2 }>;
type Link<'a> =
    Pool<'a, TcpSockets<'static, 'static, &'static mut Ethernet, SOCKETS>, Timer, SOCKETS>;

/// Takes any rank in the jobs of a PC's `convoke run --external`.
pub fn serve_with_pcs(program: impl AsyncFnMut(&Comm<'_>) -> Result<()>) -> ! {
    serve(&mut [COORDINATOR; RANKS], program, |link, seed| {
        defmt::info!("applying to the coordinator");
        link.apply(COORDINATOR, &Application::new(None, KEY, seed)).wait()
    })
}

/// The jobs are of boards 1 to `BOARDS`, and no PC. A board's place in the table is its rank.
pub fn serve_alone<const BOARDS: usize>(program: impl AsyncFnMut(&Comm<'_>) -> Result<()>) -> ! {
    let table: [_; BOARDS] =
        core::array::from_fn(|place| Ipv4Addr::new(192, 0, 2, 11 + place as u8));
    let place = table.iter().position(|&board| board == crate::address());
    let rank = Rank(defmt::unwrap!(place, "this board is not in the table") as u32);
    serve(&mut table.map(|board| SocketAddrV4::new(board, PORT)), program, |_, seed| {
        Ok(Config::new(rank, BOARDS as u32, KEY, seed))
    })
}

/// `addresses` has each rank's, or room for them. `enrol` finds this board's part in a job.
fn serve(
    addresses: &mut [SocketAddrV4],
    mut program: impl AsyncFnMut(&Comm<'_>) -> Result<()>,
    enrol: impl Fn(&mut Link<'_>, u64) -> Result<Config>,
) -> ! {
    static PLACES: Static<[SocketStorage; SOCKETS]> = Static::new([SocketStorage::EMPTY; _]);
    static MEMORY: Static<[SocketMemory; SOCKETS]> = Static::new([[[0; _]; _]; _]);
    static STORAGE: Static<Storage> = Static::new(Storage::new());

    let (network, storage) = (network(PLACES.take()), STORAGE.take());
    let sockets = MEMORY.take().each_mut().map(|memory| network.add_socket(memory));
    loop {
        let seed = seed();
        let mut link =
            Pool::new(TcpSockets::new(&network.0, sockets), addresses, PORT, seed, Timer);
        match enrol(&mut link, seed)
            .and_then(|config| take_part(config, link, storage, &mut program))
        {
            Ok(()) => defmt::info!("the job has ended"),
            Err(error) => defmt::error!("{}", defmt::Display2Format(&error)),
        }
        log_peak_stack();
        network.idle(&mut Timer, Timer.now() + Duration::from_secs(1));
    }
}

fn take_part(
    config: Config,
    link: Link<'_>,
    storage: &mut Storage,
    program: &mut impl AsyncFnMut(&Comm<'_>) -> Result<()>,
) -> Result<()> {
    defmt::info!("rank {} of {}", config.rank.0, config.size);
    let engine = Engine::new(config, link, storage)?;
    let board = Local::new(engine, FixedScratch::<256>::default());
    // Pinned here, the future is on the stack once, and not also as an argument.
    board.block_on(pin!(job::run(&board, program)))?
}
