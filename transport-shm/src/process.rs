//! The process at the other end of a connection: whose it is, and reading its memory.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::ptr;

#[derive(Clone, Copy)]
pub(crate) struct Process {
    /// 0 if it is in a container that this one cannot see into.
    pid: i32,
    pub(crate) user: u32,
}

impl Process {
    pub(crate) fn behind(socket: &impl AsRawFd) -> io::Result<Self> {
        let mut other = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (into, mut len) = ((&raw mut other).cast(), size_of_val(&other) as libc::socklen_t);
        let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
        // SAFETY: `into` has room for `len` bytes. rustix has this call too, but assumes that the id is not 0.
        match unsafe { libc::getsockopt(socket.as_raw_fd(), level, option, into, &mut len) } {
            0 => Ok(Self { pid: other.pid, user: other.uid }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Fills `into` from its `address`, with a single copy.
    pub(crate) fn read(self, address: u64, into: &mut [u8]) -> io::Result<()> {
        let (address, iov_len) = (usize::try_from(address).map_err(io::Error::other)?, into.len());
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len };
        let remote = libc::iovec { iov_base: ptr::without_provenance_mut(address), iov_len };
        // SAFETY: The kernel writes only to `into`, and checks the other range itself.
        match unsafe { libc::process_vm_readv(self.pid, &local, 1, &remote, 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            len if len as usize == iov_len => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        }
    }
}
