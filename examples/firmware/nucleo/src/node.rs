//! A board's life in the sensor network, on any device that embassy-net drives.

use core::net::Ipv4Addr;

use convoke_core::transport::{Application, Engine, FixedScratch, FixedStorage, Line, Local, Pool};
use convoke_core::{Result, job};
use embassy_executor::Spawner;
use embassy_net::tcp::TcpSocket;
use embassy_net::{Config, Ipv4Cidr, Stack, StaticConfigV4};
use static_cell::StaticCell;

pub(crate) use self::survey::Round;
use self::survey::{Settings, survey};
use crate::adapters::{Socket, Timer};
use crate::constants::{COORDINATOR, KEY, PORT, RANKS};

#[path = "../../../sensors/survey.rs"]
mod survey;

/// Collectives among 8 ranks need 3 connections, and one more socket listens.
const CONNECTIONS: usize = 3;
pub const SOCKETS: usize = CONNECTIONS + 1;

pub type Lines = [Line<256>; SOCKETS];

/// The settings of the board that has the address 192.0.2.`host`.
pub fn addressed(host: u8) -> Config {
    let address = Ipv4Cidr::new(Ipv4Addr::new(192, 0, 2, host), 24);
    Config::ipv4_static(StaticConfigV4 { address, gateway: None, dns_servers: <_>::default() })
}

#[embassy_executor::task(pool_size = SOCKETS)]
async fn serve(line: &'static Line<256>, stack: Stack<'static>) -> ! {
    let (mut received, mut unsent) = ([0; 1024], [0; 1024]);
    line.serve(Socket::new(TcpSocket::new(stack, &mut received, &mut unsent))).await
}

/// Starts a task for each socket. Call it once.
pub fn lines(spawner: Spawner, stack: Stack<'static>) -> &'static Lines {
    static LINES: StaticCell<Lines> = StaticCell::new();
    let lines = &*LINES.init_with(Lines::default);
    for line in lines {
        spawner.spawn(serve(line, stack).expect("the pool has a task for each line"));
    }
    lines
}

/// Waits for a job, takes any rank in it, and returns the survey's checksum.
pub(crate) async fn take_part(lines: &Lines, seed: u64, report: impl FnMut(Round)) -> Result<u32> {
    let mut addresses = [COORDINATOR; RANKS];
    let mut link = Pool::new(lines, &mut addresses, PORT, seed, Timer);
    let config = link.apply(COORDINATOR, &Application::new(None, KEY, seed)).await?;
    let engine = Engine::new(config, link, FixedStorage::<RANKS, { CONNECTIONS + 2 }>::new())?;
    let board = Local::new(engine, FixedScratch::<256>::default());
    // The gateway is a PC, so this board needs no archive.
    job::run(&board, async |world| survey(world, Settings::default(), &mut [], report).await).await
}
