//! Where a rank's peers listen, and how it learns that.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use convoke_core::internals::{Applicant, Listener, Name};
use convoke_core::transport::{Application, Config};
use convoke_core::{Cause, Error, Rank, Result};

use crate::addresses::worth_calling;
use crate::discovery::find_coordinator;
use crate::listening::Sockets;
use crate::{Listening, fresh_seed};

/// The pause between two rounds of calls is a tenth of the time so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long a call may go unanswered. One of several addresses gets little at first, as it may lead nowhere.
const FIRST_CALL: Duration = Duration::from_millis(250);
const CALL: Duration = Duration::from_secs(2);

const NOBODY: Error = Error::Coordinator(Cause::Unreachable);

/// A rank's listener, and the address of every rank.
#[derive(Debug)]
pub struct Roster {
    pub(crate) sockets: Sockets,
    pub(crate) peers: Arc<[Listener]>,
    pub(crate) job: u64,
}

impl Roster {
    /// A roster for each rank of a job within this process, each listening in its own way.
    pub fn on_loopback(ranks: impl IntoIterator<Item = Listening>) -> Result<Vec<Self>> {
        let listen = |listening: Listening| listening.open(Ipv4Addr::LOCALHOST.into());
        let (sockets, peers): (Vec<_>, Vec<_>) =
            ranks.into_iter().map(listen).collect::<Result<_>>()?;
        let (peers, job) = (peers.into(), fresh_seed()?);
        let roster = |sockets| Self { sockets, peers: Arc::clone(&peers), job };
        Ok(sockets.into_iter().map(roster).collect())
    }

    /// Applies to the [`Coordinator`](crate::Coordinator), at the first of its addresses where it proves to be,
    /// and waits until every rank has.
    ///
    /// The rank listens on the address by which it reaches the coordinator: on loopback, if that
    /// is where the coordinator is. An unspecified address means that the coordinator listens on
    /// every address of this host, and so does the rank. The coordinator may start later, and its name
    /// resolve later, within the join timeout.
    pub fn from_coordinator(
        coordinator: impl ToSocketAddrs,
        application: &Application,
        listening: &Listening,
    ) -> Result<(Self, Config)> {
        let find = |_| worth_calling(coordinator.to_socket_addrs().into_iter().flatten().collect());
        Self::join(find, application, listening)
    }

    /// The same with the coordinator that answers to `name`, on any IPv4 subnet of this host.
    pub fn by_name(
        name: &str,
        application: &Application,
        listening: &Listening,
    ) -> Result<(Self, Config)> {
        let name = Name::new(&application.key, name);
        let find = |patience| Ok(vec![find_coordinator(&name, patience)?.into()]);
        Self::join(find, application, listening)
    }

    /// `find` is given the time that is left before each round of calls, since a coordinator that has ended may
    /// come back elsewhere.
    fn join(
        find: impl Fn(Duration) -> Result<Vec<SocketAddr>>,
        application: &Application,
        listening: &Listening,
    ) -> Result<(Self, Config)> {
        let (started, mut was_found, mut patience) = (Instant::now(), false, FIRST_CALL);
        let left = || application.join_timeout.saturating_sub(started.elapsed());
        loop {
            let addresses = match find(left()) {
                Err(Error::Undiscovered) if was_found => Vec::new(),
                other => other?,
            };
            was_found = true;
            let call = Call { application, listening, is_sole: addresses.len() == 1 };
            patience = if call.is_sole { CALL } else { patience };
            let mut trouble = NOBODY;
            for &address in &addresses {
                match call.make(address, patience) {
                    Ok(Err(Error::Coordinator(Cause::Closed))) | Err(Cause::Unreachable) => {}
                    Ok(outcome) => return outcome,
                    Err(cause) => trouble = Error::Coordinator(cause),
                }
            }
            // Whoever refuses may be a stranger, so first the other addresses get their full time.
            let may_pass =
                matches!(trouble, NOBODY | Error::Coordinator(Cause::Closed | Cause::Silent));
            if left().is_zero() || !may_pass && patience == CALL {
                return Err(trouble);
            }
            patience = CALL.min(2 * patience);
            thread::sleep((started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }

    /// Where `rank` listens, if there is such a rank.
    pub fn address(&self, rank: Rank) -> Option<SocketAddr> {
        self.peers.get(rank.index()).map(|peer| peer.address)
    }

    /// How many lower ranks are on the host of `rank`, and how many are there in all.
    pub fn place_on_host(&self, rank: Rank) -> (usize, usize) {
        let host = self.address(rank).map(|address| address.ip());
        let nearby = |peer: &&Listener| Some(peer.address.ip()) == host;
        let count = |ranks| self.peers.iter().take(ranks).filter(nearby).count();
        (count(rank.index()), count(usize::MAX))
    }
}

struct Call<'a> {
    application: &'a Application,
    listening: &'a Listening,
    /// There is no other address to try.
    is_sole: bool,
}

fn broken(error: io::Error) -> Error {
    let timed_out = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    Error::Coordinator(if timed_out { Cause::Silent } else { Cause::Closed })
}

impl Call<'_> {
    /// The outer error means that nobody at `address` has proved to be the coordinator.
    fn make(
        &self,
        address: SocketAddr,
        patience: Duration,
    ) -> Result<Result<(Roster, Config)>, Cause> {
        let mut target = address;
        target.set_ip(match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        });
        let stream = TcpStream::connect_timeout(&target, patience).or(Err(Cause::Unreachable))?;
        let own = stream.local_addr().or(Err(Cause::Closed))?.ip();
        let mut is_trusted = false;
        match self.apply(
            &stream,
            if target == address { own } else { address.ip() },
            &mut is_trusted,
        ) {
            Err(Error::Coordinator(cause)) if !is_trusted => Err(cause),
            outcome => Ok(outcome),
        }
    }

    fn apply(
        &self,
        stream: &TcpStream,
        own: IpAddr,
        is_trusted: &mut bool,
    ) -> Result<(Roster, Config)> {
        let (sockets, own) = self.listening.open(own)?;
        stream.set_nodelay(true).map_err(broken)?;
        let patience = self.application.join_timeout.saturating_add(Applicant::GRACE);
        let (mut reader, mut writer) = (io::BufReader::new(stream), stream);

        let (serial, there) = (fresh_seed()? as u32, stream.peer_addr().map_err(broken)?.ip());
        let mut applicant = Applicant::new(self.application, serial, own, there, u32::MAX);
        let mut peers = Vec::new();
        loop {
            *is_trusted = applicant.has_applied();
            if peers.is_empty() {
                let limit = if *is_trusted || self.is_sole { patience } else { CALL };
                stream.set_read_timeout(Some(limit)).map_err(broken)?;
            }
            let introduction = &mut applicant.introduction;
            writer.write_all(introduction.outgoing()).map_err(broken)?;
            introduction.sent(introduction.outgoing().len());
            let space = introduction.space();
            reader.read_exact(space).map_err(broken)?;
            let len = space.len();
            if let Some(config) = applicant.received(len, &mut |_, peer| peers.push(peer))? {
                let old = peers[config.rank.index()].address.port();
                let sockets = match old == own.address.port() {
                    true => sockets,
                    false => self.listening.reopen(sockets, (own.address.ip(), old).into())?,
                };
                return Ok((Roster { sockets, peers: peers.into(), job: 0 }, config));
            }
        }
    }
}
