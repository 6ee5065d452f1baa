//! Where a rank listens, and where its peers do.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use convoke_core::transport::{Applicant, Application, Config, Listener, Name};
use convoke_core::{Cause, Error, Rank, Result};
use socket2::{Domain, Socket, Type};

use crate::discovery::find_coordinator;
use crate::{fresh_seed, system_error};

const RETRY: Duration = Duration::from_millis(50);
/// How long one call may go unanswered.
const CALL: Duration = Duration::from_secs(2);

/// How many ports to try before one is free for both TCP and UDP.
const PORTS: usize = 100;

/// How a rank would have its peers reach it. Two use UDP if both can, and either wants it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// A connection for each peer.
    #[default]
    Tcp,
    /// Reliable datagrams, through one socket.
    Udp,
}

/// A rank's listener, and the address of every rank.
#[derive(Debug)]
pub struct Roster {
    pub(crate) listener: TcpListener,
    /// At the same port.
    pub(crate) socket: UdpSocket,
    pub(crate) peers: Arc<[Listener]>,
    pub(crate) job: u64,
}

pub(crate) fn stream_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// Every peer may dial at once, so the backlog is as long as the system allows.
fn listen_for_streams(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = stream_socket(address)?;
    // On Windows this option would let another process take the port.
    socket.set_reuse_address(cfg!(unix) && address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let listener = TcpListener::from(socket);
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// Listens at one port for both protocols, since a caller may want either.
pub(crate) fn listen(address: SocketAddr) -> io::Result<((TcpListener, UdpSocket), SocketAddr)> {
    let attempt = |_| {
        let (listener, address) = listen_for_streams(address)?;
        Ok(((listener, UdpSocket::bind(address)?), address))
    };
    let is_final = |outcome: &io::Result<_>| {
        address.port() != 0 || !outcome.as_ref().is_err_and(|e| e.kind() == ErrorKind::AddrInUse)
    };
    (1..PORTS).map(attempt).find(is_final).unwrap_or_else(|| attempt(0))
}

fn listen_for_peers(
    ip: IpAddr,
    protocol: Protocol,
) -> Result<((TcpListener, UdpSocket), Listener)> {
    let (sockets, address) = listen((ip, 0).into()).map_err(system_error("listen for peers"))?;
    let streams = protocol == Protocol::Tcp;
    Ok((sockets, Listener { address, backlog: true, streams, datagrams: true }))
}

impl Roster {
    /// A roster for each rank of a job within this process, with the protocol that each wants.
    pub fn on_loopback(protocols: impl IntoIterator<Item = Protocol>) -> Result<Vec<Self>> {
        let listen = |protocol| listen_for_peers(Ipv4Addr::LOCALHOST.into(), protocol);
        let (sockets, peers): (Vec<_>, Vec<_>) =
            protocols.into_iter().map(listen).collect::<Result<_>>()?;
        let (peers, job) = (peers.into(), fresh_seed()?);
        let roster = |(listener, socket)| Self { listener, socket, peers: Arc::clone(&peers), job };
        Ok(sockets.into_iter().map(roster).collect())
    }

    /// Applies to the [`Coordinator`](crate::Coordinator), and waits until every rank has.
    ///
    /// The rank listens on the address by which it reaches the coordinator: on loopback, if that
    /// is where the coordinator is. An unspecified address means that the coordinator listens on
    /// every address of this host, and so does the rank. The coordinator may start later, within
    /// the join timeout.
    pub fn from_coordinator(
        coordinator: &[SocketAddr],
        application: &Application,
        protocol: Protocol,
    ) -> Result<(Self, Config)> {
        Self::join(|_| Ok(coordinator.to_vec()), application, protocol)
    }

    /// The same with the coordinator that answers to `name`, on any IPv4 subnet of this host.
    pub fn by_name(
        name: &str,
        application: &Application,
        protocol: Protocol,
    ) -> Result<(Self, Config)> {
        let name = Name::new(&application.key, name);
        let find = |patience| Ok(vec![find_coordinator(&name, patience)?.into()]);
        Self::join(find, application, protocol)
    }

    /// `find` is given the time that is left before each call, since a coordinator that has ended may
    /// come back elsewhere.
    fn join(
        find: impl Fn(Duration) -> Result<Vec<SocketAddr>>,
        application: &Application,
        protocol: Protocol,
    ) -> Result<(Self, Config)> {
        let call = |&address: &SocketAddr| {
            let ip: IpAddr = match address.ip() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
                ip => ip,
            };
            let mut target = address;
            target.set_ip(ip);
            Some((TcpStream::connect_timeout(&target, CALL).ok()?, target != address))
        };
        let (started, mut was_found) = (Instant::now(), false);
        loop {
            let coordinator = match find(application.join_timeout.saturating_sub(started.elapsed()))
            {
                Err(Error::Undiscovered) if was_found => Vec::new(),
                other => other?,
            };
            was_found = true;
            let outcome = match coordinator.iter().find_map(call) {
                Some((stream, everywhere)) => apply(stream, everywhere, application, protocol),
                None => Err(Error::Coordinator(Cause::Unreachable)),
            };
            match outcome {
                Err(Error::Coordinator(Cause::Unreachable | Cause::Closed))
                    if started.elapsed() < application.join_timeout =>
                {
                    thread::sleep(RETRY);
                }
                outcome => return outcome,
            }
        }
    }

    /// Where `rank` listens, if there is such a rank.
    pub fn address(&self, rank: Rank) -> Option<SocketAddr> {
        self.peers.get(rank.index()).map(|peer| peer.address)
    }

    pub(crate) fn ranks_on_host_of(&self, rank: Rank) -> usize {
        let host = self.address(rank).map(|address| address.ip());
        self.peers.iter().filter(|peer| Some(peer.address.ip()) == host).count()
    }
}

fn broken(error: io::Error) -> Error {
    let timed_out = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    Error::Coordinator(if timed_out { Cause::Silent } else { Cause::Closed })
}

fn apply(
    stream: TcpStream,
    everywhere: bool,
    application: &Application,
    protocol: Protocol,
) -> Result<(Roster, Config)> {
    let (here, there) = (stream.local_addr().map_err(broken)?, stream.peer_addr().map_err(broken)?);
    let here: IpAddr = match here.ip() {
        IpAddr::V4(_) if everywhere => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) if everywhere => Ipv6Addr::UNSPECIFIED.into(),
        one => one,
    };
    let ((listener, socket), own) = listen_for_peers(here, protocol)?;
    stream.set_nodelay(true).map_err(broken)?;
    let patience = application.join_timeout.saturating_add(Applicant::GRACE);
    stream.set_read_timeout(Some(patience)).map_err(broken)?;
    let (mut reader, mut writer) = (io::BufReader::new(&stream), &stream);

    let serial = fresh_seed()? as u32;
    let mut applicant = Applicant::new(application, serial, own, there.ip(), u32::MAX);
    let mut peers = Vec::new();
    loop {
        let introduction = &mut applicant.introduction;
        writer.write_all(introduction.outgoing()).map_err(broken)?;
        introduction.sent(introduction.outgoing().len());
        let space = introduction.space();
        reader.read_exact(space).map_err(broken)?;
        let len = space.len();
        if let Some(config) = applicant.received(len, &mut |_, peer| peers.push(peer))? {
            return Ok((Roster { listener, socket, peers: peers.into(), job: 0 }, config));
        }
    }
}
