//! Where a rank listens, and where its peers do.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use convoke_core::transport::{Config, Introduction, Learnt, Notice};
use convoke_core::{Cause, Error, Rank, Result};
use socket2::{Domain, Socket, Type};

use crate::{fresh_seed, system_error};

const RETRY: Duration = Duration::from_millis(50);
/// The coordinator keeps the join timeout, and knows who is missing. This lets it speak first.
const GRACE: Duration = Duration::from_secs(2);

/// A rank's listener, and the address of every rank.
#[derive(Debug)]
pub struct Roster {
    pub(crate) listener: TcpListener,
    pub(crate) addresses: Arc<[SocketAddr]>,
    pub(crate) job: u64,
}

pub(crate) fn stream_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// Every peer may dial at once, so the backlog is as long as the system allows.
pub(crate) fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = stream_socket(address)?;
    // On Windows this option would let another process take the port.
    socket.set_reuse_address(cfg!(unix) && address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let listener = TcpListener::from(socket);
    let address = listener.local_addr()?;
    Ok((listener, address))
}

impl Roster {
    /// A roster for each rank of a job within this process.
    pub fn on_loopback(size: u32) -> Result<Vec<Self>> {
        let listeners: io::Result<(Vec<_>, Vec<_>)> =
            (0..size).map(|_| listen((Ipv4Addr::LOCALHOST, 0).into())).collect();
        let (listeners, addresses) = listeners.map_err(system_error("listen for peers"))?;
        let (addresses, job) = (Arc::from(addresses), fresh_seed()?);
        Ok(listeners
            .into_iter()
            .map(|listener| Self { listener, addresses: Arc::clone(&addresses), job })
            .collect())
    }

    /// Applies to the [`Coordinator`](crate::Coordinator), and waits until every rank has.
    ///
    /// The rank listens on the address by which it reaches the coordinator: on loopback, if that
    /// is where the coordinator is. The coordinator may start later, within the join timeout.
    pub fn from_coordinator(coordinator: &[SocketAddr], config: &Config) -> Result<Self> {
        let started = Instant::now();
        loop {
            let stream = coordinator
                .iter()
                .find_map(|address| TcpStream::connect_timeout(address, GRACE).ok());
            match stream
                .map_or(Err(Error::Coordinator(Cause::Unreachable)), |stream| apply(stream, config))
            {
                Err(Error::Coordinator(Cause::Unreachable | Cause::Closed))
                    if started.elapsed() < config.join_timeout =>
                {
                    thread::sleep(RETRY);
                }
                outcome => return outcome,
            }
        }
    }

    /// Where `rank` listens, if there is such a rank.
    pub fn address(&self, rank: Rank) -> Option<SocketAddr> {
        self.addresses.get(rank.index()).copied()
    }

    pub(crate) fn ranks_on_host_of(&self, rank: Rank) -> usize {
        let host = self.address(rank).map(|address| address.ip());
        self.addresses.iter().filter(|address| Some(address.ip()) == host).count()
    }
}

fn broken(error: io::Error) -> Error {
    let timed_out = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    Error::Coordinator(if timed_out { Cause::Silent } else { Cause::Closed })
}

fn apply(stream: TcpStream, config: &Config) -> Result<Roster> {
    let here = SocketAddr::new(stream.local_addr().map_err(broken)?.ip(), 0);
    let (listener, address) = listen(here).map_err(system_error("listen for peers"))?;
    stream.set_nodelay(true).map_err(broken)?;
    stream.set_read_timeout(Some(config.join_timeout.saturating_add(GRACE))).map_err(broken)?;
    let (mut reader, mut writer) = (io::BufReader::new(&stream), &stream);
    let mut introduction = Introduction::as_rank(config.key.clone(), fresh_seed()?, config.size);
    let mut addresses = Vec::new();
    loop {
        writer.write_all(introduction.outgoing().as_ref()).map_err(broken)?;
        let bytes = &mut [0; Introduction::MAX_WANTED][..introduction.wants()];
        reader.read_exact(bytes).map_err(broken)?;
        let complete = addresses.len() == config.size as usize;
        match introduction.feed(bytes).map_err(Error::Coordinator)? {
            Learnt::Nothing => {}
            Learnt::Trusted => {
                writer
                    .write_all(&Notice::Listens { rank: config.rank, address }.to_bytes())
                    .map_err(broken)?;
            }
            Learnt::Notice(Notice::Listens { rank, address })
                if !complete && rank.index() == addresses.len() =>
            {
                addresses.push(address);
            }
            Learnt::Notice(Notice::Go { job }) if complete => {
                return Ok(Roster { listener, addresses: addresses.into(), job });
            }
            Learnt::Notice(Notice::Missing { rank, cause }) => {
                return Err(Error::Lost { rank, cause });
            }
            Learnt::Notice(Notice::Refused { cause }) => return Err(Error::Coordinator(cause)),
            _ => return Err(Error::Coordinator(Cause::Garbled)),
        }
    }
}
