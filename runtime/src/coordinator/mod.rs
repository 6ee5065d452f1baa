//! Introducing the ranks of a job to each other.

mod addressing;
mod client;
mod directory;
mod event;
mod gateway;
mod places;
mod register;
mod server;
mod udp_listener;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use self::directory::Directory;
pub use self::event::CoordinatorEvent;
use convoke_core::internals::Name;
use convoke_core::transport::Config;
use convoke_core::{Key, Rank, Result};
use mio::net::TcpListener;
use mio::{Interest, Poll, Token, Waker};

use self::register::Register;
use self::server::Server;
use self::udp_listener::UdpListener;
use crate::addresses::{from_here, spelt_out};
use crate::listening::listen;
use crate::{Responder, VoteRecord, fresh_seed, system_error};

const LISTENER: Token = Token(0);
const DATAGRAMS: Token = Token(1);
/// Clients have the tokens above this one.
const KICK: Token = Token(2);

/// Connections beyond one for each rank. Past that, the oldest that has not applied is dropped.
const STRANGERS: usize = 64;

/// Whom a [`Coordinator`] waits for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Terms {
    /// The job's secret.
    pub key: Key,
    /// How many ranks the job has.
    pub size: u32,
    /// How many of them, from rank 0 on, are started on this host. Nobody else gets their places.
    /// None, unless set.
    pub local: u32,
    /// Those ranks are started on other hosts too, so any caller may ask for one by its number.
    pub is_spread: bool,
    /// The ports of this host from which boards on serial lines call. They are the next ranks, in this order.
    pub bridges: Vec<u16>,
    /// It runs from when the first local rank applies, or the first of all if none is local.
    pub join_timeout: Duration,
    /// The owner sees the local ranks' processes, and [tells](Coordinator::rank_has_ended) if one ends. So those may
    /// take as long as they like, and the join timeout runs from when the last has applied.
    pub watches_local: bool,
    /// The job's name. If it is set, ranks can find the coordinator by it.
    pub name: Option<String>,
    /// It takes the first of these that is free, if its address has the port 0.
    pub ports: Option<RangeInclusive<u16>>,
    /// Where it keeps the addresses of a job that can be rejoined, so that it can be restarted itself.
    pub roster: Option<PathBuf>,
}

impl Terms {
    /// `size` ranks that hold `key`.
    pub const fn new(key: Key, size: u32) -> Self {
        Self {
            key,
            size,
            local: 0,
            is_spread: false,
            bridges: Vec::new(),
            join_timeout: Config::JOIN_TIMEOUT,
            watches_local: false,
            name: None,
            ports: None,
            roster: None,
        }
    }
}

/// A rank's process has ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// Whose.
    pub rank: Rank,
    /// No other is started in its place.
    pub is_final: bool,
    /// What it has left, if anything.
    pub vote_record: Option<VoteRecord>,
}

impl From<Rank> for Ending {
    fn from(rank: Rank) -> Self {
        Self { rank, is_final: true, vote_record: None }
    }
}

/// A thread that waits until every rank has said where it listens, and then tells them all.
///
/// Its only further part in the job is to pass on word of deaths, and calls between TCP and UDP. It waits for the same ranks again, so they can run one
/// job after another, and answers at once those that would rejoin one. Dropping it ends the thread.
#[derive(Debug)]
pub struct Coordinator {
    address: SocketAddr,
    directory: Directory,
    ended: Option<Sender<Ending>>,
    kick: Waker,
    thread: Option<JoinHandle<()>>,
    responder: Option<Responder>,
}

impl Coordinator {
    /// Listens at `address`, for TCP and UDP. Its thread calls `report`, which must not block.
    pub fn start(
        address: SocketAddr,
        terms: Terms,
        report: impl FnMut(CoordinatorEvent) + Send + 'static,
    ) -> Result<Self> {
        let (seed, action) = (fresh_seed()?, "listen as the coordinator");
        let ((listener, socket), address) = listen(address, terms.ports.clone(), action)?;
        let register = terms.roster.as_ref().map(|path| Register::open(path, terms.size));
        let (failed, register) = (system_error(action), register.transpose()?.unwrap_or_default());
        let poll = Poll::new().map_err(&failed)?;
        let udp_listener = UdpListener::new(socket, &terms, (poll.registry(), DATAGRAMS))?;
        let name = terms.name.as_ref().map(|name| Name::new(&terms.key, name));
        let responder = name.map(|name| Responder::start(name, address)).transpose()?;
        let start = || {
            listener.set_nonblocking(true)?;
            let mut listener = TcpListener::from_std(listener);
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
            let kick = Waker::new(poll.registry(), KICK)?;
            let (ended, endings) = mpsc::channel();
            let directory = Directory::new(from_here(address.ip()));
            let server = Server::new(
                poll,
                (listener, udp_listener, address),
                (terms, register, directory.clone()),
                seed,
                Box::new(report),
            );
            let thread = thread::Builder::new()
                .name("convoke-coordinator".into())
                .spawn(move || server.serve(&endings))?;
            Ok(Self {
                address,
                directory,
                ended: Some(ended),
                kick,
                thread: Some(thread),
                responder,
            })
        };
        start().map_err(failed)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where this host calls it.
    pub fn address_from_here(&self) -> SocketAddr {
        (from_here(self.address.ip()), self.address.port()).into()
    }

    /// Where the ranks listen.
    pub fn directory(&self) -> Directory {
        self.directory.clone()
    }

    /// What to give [`Roster::from_coordinator`](crate::Roster::from_coordinator) on any host.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        spelt_out(self.address)
    }

    /// The job's ranks are told at once, and so are those that wait for that one to join, now or later.
    pub fn rank_has_ended(&self, ending: impl Into<Ending>) {
        // Should either fail, the join timeout still ends their wait.
        let _ = self.ended.as_ref().map(|ended| ended.send(ending.into()));
        let _ = self.kick.wake();
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        (self.responder, self.ended) = (None, None);
        if let (Ok(()), Some(thread)) = (self.kick.wake(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}
