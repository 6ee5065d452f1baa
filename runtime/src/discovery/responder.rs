//! Answering to a name.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::thread::{self, JoinHandle};

use convoke_core::internals::{Found, Name};
use convoke_core::{Error, Result};
use convoke_udp::{Subnet, bind_shared};
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token, Waker};

use super::ROOM;
use crate::{fresh_seed, system_error};

const QUESTIONS: Token = Token(0);
const STOP: Token = Token(1);

/// One look at the socket takes no more datagrams than this, so that a flood does not delay the end.
const BATCH: usize = 256;

/// A thread that tells those who [`seek`](crate::seek) a name where somebody listens. A host may have
/// any number of them. Dropping it ends the thread.
#[derive(Debug)]
pub struct Responder {
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Responder {
    /// Answers for the listener at `address`: on that address's subnet, or if it is unspecified on all.
    pub fn start(name: Name, address: SocketAddr) -> Result<Self> {
        let SocketAddr::V4(address) = address else {
            return Err(Error::Usage("a name is found over IPv4 only: listen at such an address"));
        };
        let own = Found { id: fresh_seed()?, address };
        let start = || {
            let socket = bind_shared((hearing_address(*address.ip())?, Name::PORT).into())?;
            socket.set_nonblocking(true)?;
            let (mut socket, poll) = (UdpSocket::from_std(socket), Poll::new()?);
            poll.registry().register(&mut socket, QUESTIONS, Interest::READABLE)?;
            let stop = Waker::new(poll.registry(), STOP)?;
            let thread = thread::Builder::new()
                .name("convoke-responder".into())
                .spawn(move || serve(poll, &socket, &name, own))?;
            Ok(Self { stop, thread: Some(thread) })
        };
        start().map_err(system_error("answer to a name at UDP port 7399"))
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.stop.wake(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

/// What a socket must be bound to, to hear the broadcasts on the subnet of `ip` and no others.
fn hearing_address(ip: Ipv4Addr) -> io::Result<Ipv4Addr> {
    if ip.is_unspecified() || cfg!(windows) {
        return Ok(ip);
    }
    let subnets = Subnet::all()?.into_iter().filter(|subnet| subnet.contains(ip));
    let subnet = subnets.max_by_key(|subnet| subnet.own() == ip);
    Ok(subnet.ok_or(ErrorKind::AddrNotAvailable)?.broadcast())
}

fn serve(mut poll: Poll, socket: &UdpSocket, name: &Name, own: Found) {
    let (mut events, mut datagram) = (Events::with_capacity(2), [0; ROOM]);
    while events.iter().all(|event| event.token() != STOP) {
        let has_more = (0..BATCH).all(|_| match socket.recv_from(&mut datagram) {
            Ok((len, from)) => {
                let answer = name.answer(&datagram[..len], || as_seen(own, from));
                // One that is lost is asked for again.
                let _ = answer.map(|answer| socket.send_to(&answer, from));
                true
            }
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        });
        // It fails only when a signal interrupts it, and then there are no events.
        let _ = poll.poll(&mut events, has_more.then_some(<_>::default()));
    }
}

/// A seeker on another host needs the address that faces it. One on this host is told that all will do,
/// so that it too listens on all, for peers on any subnet.
fn as_seen(mut own: Found, seeker: SocketAddr) -> Option<Found> {
    if own.address.ip().is_unspecified() && !seeker.ip().is_loopback() {
        // Connecting sends nothing, and shows the route.
        let probe = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
        match probe.connect(seeker).and_then(|()| probe.local_addr()).ok()?.ip() {
            IpAddr::V4(facing) if facing != seeker.ip() => {
                own.address = SocketAddrV4::new(facing, own.address.port());
            }
            _ => {}
        }
    }
    Some(own)
}
