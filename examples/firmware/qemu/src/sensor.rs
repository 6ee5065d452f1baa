//! A board's life in the sensor network: one job after another.

use core::net::SocketAddrV4;
use core::time::Duration;

use convoke_core::transport::{
    Clock, Config, Driver, Engine, FixedScratch, FixedStorage, Local, Pool,
};
use convoke_core::{Result, job};
use convoke_smoltcp::TcpSockets;
use smoltcp::iface::SocketStorage;

use self::survey::{Round, SAMPLES, Settings, survey};
use crate::constants::{PORT, RANKS};
use crate::ethernet::Ethernet;
use crate::{SocketMemory, Timer, log_peak_stack, network, seed};

#[path = "../../../sensors/survey.rs"]
mod survey;

/// Collectives among 8 ranks need 3 connections, and one more socket listens.
const CONNECTIONS: usize = 3;
const SOCKETS: usize = CONNECTIONS + 1;

pub type Link<'a> =
    Pool<'a, TcpSockets<'static, 'static, &'static mut Ethernet, SOCKETS>, Timer, SOCKETS>;

/// `addresses` has each rank's, or room for them. `enrol` finds this board's part in a job.
pub fn serve(
    addresses: &mut [SocketAddrV4],
    enrol: impl Fn(&mut Link<'_>, u64) -> Result<Config>,
) -> ! {
    let places = cortex_m::singleton!(: [SocketStorage; SOCKETS] = [SocketStorage::EMPTY; _]);
    let network = network(defmt::unwrap!(places));
    let memory = defmt::unwrap!(cortex_m::singleton!(: [SocketMemory; SOCKETS] = [[[0; _]; _]; _]));
    let sockets = memory.each_mut().map(|memory| network.add_socket(memory));
    let archive = defmt::unwrap!(cortex_m::singleton!(: [[f32; SAMPLES]; RANKS] = [[0.0; _]; _]));
    loop {
        let seed = seed();
        let mut link =
            Pool::new(TcpSockets::new(&network.0, sockets), addresses, PORT, seed, Timer);
        match enrol(&mut link, seed).and_then(|config| take_part(config, link, archive)) {
            Ok(checksum) => defmt::info!("checksum {=u32:08x}", checksum),
            Err(error) => defmt::error!("{}", defmt::Display2Format(&error)),
        }
        log_peak_stack();
        network.idle(&mut Timer, Timer.now() + Duration::from_secs(1));
    }
}

fn take_part(config: Config, link: Link<'_>, archive: &mut [[f32; SAMPLES]]) -> Result<u32> {
    defmt::info!("rank {} of {}", config.rank.0, config.size);
    let engine = Engine::new(config, link, FixedStorage::<RANKS, { CONNECTIONS + 2 }>::new())?;
    let board = Local::new(engine, FixedScratch::<256>::default());
    let report = |Round { number, mean, hottest }| {
        let (value, rank) = (hottest.value(), hottest.index());
        defmt::info!("round {}: mean {}, hottest {} at rank {}", number, mean, value, rank);
    };
    board.block_on(job::run(&board, async |world| {
        survey(world, Settings::default(), archive, report).await
    }))?
}
