//! A board's part in the sensor network, on any link.

use core::net::Ipv4Addr;

use convoke_core::transport::{
    self, Driver, Engine, FixedScratch, FixedStorage, Idle, Link, Local,
};
use convoke_core::{Result, job};
use embassy_net::{Config, Ipv4Cidr, StaticConfigV4};

pub(crate) use self::survey::Round;
use self::survey::{Settings, survey};
use crate::constants::RANKS;

#[path = "../../../sensors/survey.rs"]
mod survey;

/// Collectives among 8 ranks need so many.
pub const CONNECTIONS: usize = 3;

/// The settings of the board that has the address 192.0.2.`host`.
pub fn addressed(host: u8) -> Config {
    let address = Ipv4Cidr::new(Ipv4Addr::new(192, 0, 2, host), 24);
    Config::ipv4_static(StaticConfigV4 { address, gateway: None, dns_servers: <_>::default() })
}

/// The rank that `config` describes.
pub fn board(config: transport::Config, link: impl Link + Idle) -> Result<impl Driver> {
    let engine = Engine::new(config, link, FixedStorage::<RANKS, { CONNECTIONS + 2 }>::new())?;
    Ok(Local::new(engine, FixedScratch::<256>::default()))
}

/// Runs one job, and returns the survey's checksum.
pub(crate) async fn run(board: &impl Driver, report: impl FnMut(Round)) -> Result<u32> {
    // The gateway is a PC, so this board needs no archive.
    job::run(board, async |world| survey(world, Settings::default(), &mut [], report).await).await
}
