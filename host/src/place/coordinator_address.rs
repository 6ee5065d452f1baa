//! A coordinator's address, as a variable gives it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::{io, vec};

/// One `HOST:PORT`, or several with commas between them.
pub(crate) struct CoordinatorAddress(Vec<(String, u16)>);

/// Many a host's own name resolves to 127.0.1.1 there, and to its real address elsewhere. So such a name
/// stands for every address of this host.
fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let all: Vec<_> = (host, port).to_socket_addrs()?.collect();
    let means_loopback =
        host.parse::<IpAddr>().is_ok() || host.to_lowercase().contains("localhost");
    let is_own_name = !means_loopback && all.iter().any(|address| address.ip().is_loopback());
    Ok(if is_own_name { vec![(Ipv4Addr::UNSPECIFIED, port).into()] } else { all })
}

impl CoordinatorAddress {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let one = |text: &str| {
            let (host, port) = text.trim().rsplit_once(':')?;
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let host = bracketed.or(Some(host).filter(|host| !host.contains(':')))?;
            Some((host.to_owned(), port.parse().ok().filter(|&port| port != 0)?))
        };
        text.split(',').map(one).collect::<Option<_>>().map(Self)
    }

    /// Where the coordinator itself is to listen: on every address, if its name does not resolve yet.
    pub(crate) fn own(&self) -> SocketAddr {
        let first = self.to_socket_addrs().ok().and_then(|mut all| all.next());
        first.unwrap_or((Ipv4Addr::UNSPECIFIED, self.0[0].1).into())
    }
}

impl From<SocketAddr> for CoordinatorAddress {
    fn from(address: SocketAddr) -> Self {
        Self(vec![(address.ip().to_string(), address.port())])
    }
}

impl ToSocketAddrs for CoordinatorAddress {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let each = self.0.iter().map(|(host, port)| resolve(host, *port));
        Ok(each.collect::<io::Result<Vec<_>>>()?.concat().into_iter())
    }
}
