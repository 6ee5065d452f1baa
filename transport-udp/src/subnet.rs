//! This host's IPv4 subnets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use if_addrs::{IfAddr, Ifv4Addr};
use socket2::{Domain, Socket, Type};

/// Of the subnet that has the most `peers`. Ranks of this host hear any, so loopback comes last.
pub(crate) fn broadcast_address(peers: &[SocketAddr]) -> Option<Ipv4Addr> {
    let subnets = if_addrs::get_if_addrs().ok()?.into_iter().filter_map(|interface| {
        let IfAddr::V4(Ifv4Addr { ip, netmask, .. }) = interface.addr else { return None };
        let is_inside = |peer: &&SocketAddr| {
            matches!(peer.ip(), IpAddr::V4(peer) if peer & netmask == ip & netmask)
        };
        let inside = peers.iter().filter(is_inside).count();
        (inside > 0).then_some((!ip.is_loopback(), inside, ip | !netmask))
    });
    subnets.max().map(|(.., address)| address)
}

/// A socket that hears what is broadcast to `address`, as do all others of this host that are bound so.
pub(crate) fn bind_shared(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}
