//! How two ranks on a host meet: at a Unix socket that is named after the TCP address of one.
//!
//! The name is abstract, so it belongs to the network namespace, as the address does, and goes with
//! its socket. Anybody can call it or take it first, so each side asks the kernel whose the other is.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr as Name;

use mio::net::{UnixListener, UnixStream};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage};

use crate::process::Process;

/// Where the ranks of this host and user call a rank.
#[derive(Debug)]
pub struct ShmListener(pub(crate) UnixListener);

/// The number is that of the ring's layout, so that ranks of different ones fall back on TCP.
fn name(address: SocketAddr) -> io::Result<Name> {
    Name::from_abstract_name(format!("convoke-1-{}-{}", address.ip(), address.port()))
}

impl ShmListener {
    /// The listener of the rank whose TCP listener is bound to `address`.
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        UnixListener::bind_addr(&name(address)?).map(Self)
    }

    /// The next caller of this user's. Others are shut out.
    pub(crate) fn answer(&self) -> io::Result<ControlSocket> {
        ControlSocket::new(self.0.accept()?.0)
    }
}

/// A connection that carries nothing but files, and the news of its end.
pub(crate) struct ControlSocket {
    pub(crate) socket: UnixStream,
    pub(crate) process: Process,
}

impl ControlSocket {
    /// Calls the rank that is reached at `address`, which is one of this host's.
    pub(crate) fn call(address: SocketAddr) -> io::Result<Self> {
        let connect = |ip| UnixStream::connect_addr(&name((ip, address.port()).into())?);
        let mut outcome = connect(address.ip());
        for everywhere in [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()] {
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                outcome = connect(everywhere);
            }
        }
        Self::new(outcome?)
    }

    fn new(socket: UnixStream) -> io::Result<Self> {
        let process = Process::behind(&socket)?;
        if process.user != rustix::process::geteuid().as_raw() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        Ok(Self { socket, process })
    }

    /// Each side does this once: a byte, and one or two files.
    pub(crate) fn give(&self, byte: u8, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        net::sendmsg(&self.socket, &[IoSlice::new(&[byte])], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// What the other side has given. It has fewer files if this process has no room for them.
    pub(crate) fn take(&self) -> io::Result<(u8, [Option<OwnedFd>; 2])> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
        let into = &mut [IoSliceMut::new(&mut byte)];
        if net::recvmsg(&self.socket, into, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let files = control.drain().filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(files) => Some(files),
            _ => None,
        });
        let mut files = files.flatten();
        Ok((byte[0], [files.next(), files.next()]))
    }
}
