//! A board's life in the sensor network: one job after another.

use core::net::SocketAddrV4;
use core::pin::pin;
use core::time::Duration;

use convoke_core::transport::{
    Clock, Config, Driver, Engine, FixedScratch, FixedStorage, Local, Pool,
};
use convoke_core::{Result, job};
use convoke_smoltcp::TcpSockets;
use smoltcp::iface::SocketStorage;
use static_cell::ConstStaticCell as Static;

use self::survey::{Round, SAMPLES, Settings, survey};
use crate::constants::{PORT, RANKS};
use crate::ethernet::Ethernet;
use crate::{SocketMemory, Timer, log_peak_stack, network, seed};

#[path = "../../../sensors/survey.rs"]
mod survey;

/// Collectives among 8 ranks need 3 connections, and one more socket listens.
const CONNECTIONS: usize = 3;
const SOCKETS: usize = CONNECTIONS + 1;

type Storage = FixedStorage<RANKS, { CONNECTIONS + 2 }>;
pub type Link<'a> =
    Pool<'a, TcpSockets<'static, 'static, &'static mut Ethernet, SOCKETS>, Timer, SOCKETS>;

/// `addresses` has each rank's, or room for them. `enrol` finds this board's part in a job.
pub fn serve(
    addresses: &mut [SocketAddrV4],
    enrol: impl Fn(&mut Link<'_>, u64) -> Result<Config>,
) -> ! {
    static PLACES: Static<[SocketStorage; SOCKETS]> = Static::new([SocketStorage::EMPTY; _]);
    static MEMORY: Static<[SocketMemory; SOCKETS]> = Static::new([[[0; _]; _]; _]);
    static STORAGE: Static<Storage> = Static::new(Storage::new());
    static ARCHIVE: Static<[[f32; SAMPLES]; RANKS]> = Static::new([[0.0; _]; _]);

    let (network, storage, archive) = (network(PLACES.take()), STORAGE.take(), ARCHIVE.take());
    let sockets = MEMORY.take().each_mut().map(|memory| network.add_socket(memory));
    loop {
        let seed = seed();
        let mut link =
            Pool::new(TcpSockets::new(&network.0, sockets), addresses, PORT, seed, Timer);
        match enrol(&mut link, seed).and_then(|config| take_part(config, link, storage, archive)) {
            Ok(checksum) => defmt::info!("checksum {=u32:08x}", checksum),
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
    archive: &mut [[f32; SAMPLES]],
) -> Result<u32> {
    defmt::info!("rank {} of {}", config.rank.0, config.size);
    let engine = Engine::new(config, link, storage)?;
    let board = Local::new(engine, FixedScratch::<256>::default());
    let report = |Round { number, mean, hottest }| {
        let (value, rank) = (hottest.value(), hottest.index());
        defmt::info!("round {}: mean {}, hottest {} at rank {}", number, mean, value, rank);
    };
    // Pinned here, the future is on the stack once, and not also as an argument.
    board.block_on(pin!(job::run(&board, async |world| {
        survey(world, Settings::default(), archive, report).await
    })))?
}
