//! Opening the socket at which a rank or a coordinator is called.

use std::io;
use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

pub(crate) fn stream_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// Listens at `address`, with the options that a job needs.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = stream_socket(address)?;
    // On Windows this option would let another process take the port.
    socket.set_reuse_address(cfg!(unix) && address.port() != 0)?;
    socket.bind(&address.into())?;
    // Every peer may dial at once, so the backlog is as long as the system allows.
    socket.listen(i32::MAX)?;
    // The connections that a killed rank leaves must not keep its successor from the port.
    socket.set_reuse_address(cfg!(unix))?;
    Ok(socket.into())
}
