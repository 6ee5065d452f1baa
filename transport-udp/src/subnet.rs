//! This host's IPv4 subnets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use if_addrs::{IfAddr, Ifv4Addr};
use socket2::{Domain, Socket, Type};

/// An IPv4 subnet on which this host has an address.
#[derive(Clone, Copy, Debug)]
pub struct Subnet {
    own: Ipv4Addr,
    netmask: Ipv4Addr,
}

impl Subnet {
    /// Those of every interface, loopback included.
    pub fn all() -> io::Result<Vec<Self>> {
        let subnet = |interface: if_addrs::Interface| match interface.addr {
            IfAddr::V4(Ifv4Addr { ip, netmask, .. }) => Some(Self { own: ip, netmask }),
            IfAddr::V6(_) => None,
        };
        Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(subnet).collect())
    }

    /// This host's address on it.
    pub fn own(self) -> Ipv4Addr {
        self.own
    }

    /// Whether `ip` is on it.
    pub fn contains(self, ip: Ipv4Addr) -> bool {
        ip & self.netmask == self.own & self.netmask
    }

    /// The address of everybody on it. It is worked out, since an interface need not be given one.
    pub fn broadcast(self) -> Ipv4Addr {
        self.own | !self.netmask
    }
}

/// Of the subnet that has the most `peers`. Ranks of this host hear any, so loopback comes last.
pub(crate) fn broadcast_address(peers: &[SocketAddr]) -> Option<Ipv4Addr> {
    let subnets = Subnet::all().ok()?.into_iter().filter_map(|subnet| {
        let is_inside =
            |peer: &&SocketAddr| matches!(peer.ip(), IpAddr::V4(peer) if subnet.contains(peer));
        let inside = peers.iter().filter(is_inside).count();
        (inside > 0).then_some((!subnet.own.is_loopback(), inside, subnet.broadcast()))
    });
    subnets.max().map(|(.., address)| address)
}

/// A socket that hears what is broadcast to `address`, as do all others of this host that are bound so.
pub fn bind_shared(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_reuse_address(true)?;
    #[cfg(target_os = "macos")]
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}
