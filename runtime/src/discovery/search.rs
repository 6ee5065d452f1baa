//! Asking on every interface.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use convoke_core::internals::{Found, Name, Seeker};
use convoke_core::transport::Clock;
use convoke_core::{Error, Instant, Result};
use convoke_udp::Subnet;

use super::ROOM;
use crate::clock::Epoch;
use crate::{fresh_seed, system_error};

const ACTION: &str = "search the network by broadcast";

struct Search {
    seeker: Seeker,
    socket: UdpSocket,
    clock: Epoch,
}

impl Search {
    fn new(name: &Name) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).map_err(system_error(ACTION))?;
        socket.set_broadcast(true).map_err(system_error(ACTION))?;
        let seeker = Seeker::new(name.clone(), fresh_seed()?, 0);
        Ok(Self { seeker, socket, clock: Epoch(std::time::Instant::now()) })
    }

    /// Asks if that is due, and waits for one datagram, at most until `end`.
    fn step(&mut self, end: Instant) -> Result<Option<Found>> {
        let (now, mut datagram) = (self.clock.now(), [0; ROOM]);
        if let Some(question) = self.seeker.question(now) {
            // They are listed each time, since one may come up meanwhile. A subnet's own broadcast
            // address picks its interface, and needs no default route.
            for subnet in Subnet::all().map_err(system_error(ACTION))? {
                // It fails on one that is down.
                let _ = self.socket.send_to(&question, (subnet.broadcast(), Name::PORT));
            }
        }
        let wait = (self.seeker.poll_at(now).min(end) - now).max(Duration::from_millis(1));
        self.socket.set_read_timeout(Some(wait)).map_err(system_error(ACTION))?;
        let len = self.socket.recv(&mut datagram).ok();
        Ok(len.and_then(|len| self.seeker.received(&datagram[..len], self.clock.now())))
    }
}

/// Asks for `name` on every IPv4 subnet of this host, for the whole `duration`. It returns all who have
/// answered, each once, with the address that it gave first.
pub fn seek(name: &Name, duration: Duration) -> Result<Vec<Found>> {
    let (mut search, end, mut all) = (Search::new(name)?, Instant::ZERO + duration, Vec::new());
    while search.clock.now() < end {
        let is_new = |found: &Found| all.iter().all(|known: &Found| known.id != found.id);
        let found = search.step(end)?.filter(is_new);
        all.extend(found);
    }
    Ok(all)
}

/// The only one who answers to `name`. The first answer must come within `patience`.
pub(crate) fn find_coordinator(name: &Name, patience: Duration) -> Result<SocketAddrV4> {
    let (mut search, mut end) = (Search::new(name)?, Instant::ZERO + patience);
    loop {
        if search.step(end)?.is_some() {
            end = Instant::NEVER;
        }
        let now = search.clock.now();
        match search.seeker.only_one(now)? {
            Some(address) => return Ok(address),
            None if now >= end => return Err(Error::Undiscovered),
            None => {}
        }
    }
}
