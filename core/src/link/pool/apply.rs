//! Calling the coordinator through one of a pool's sockets.

use core::net::{Ipv4Addr, SocketAddrV4};

use super::{Pool, Sockets};
use crate::link::apply::Caller;
use crate::link::{Application, Applying, ChannelId, Clock, LinkError, Listener, Whereabouts};

impl<S: Sockets<N>, C: Clock, const N: usize> Pool<'_, S, C, N> {
    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    /// The pool then knows every rank's address.
    ///
    /// The job may have as many ranks as the pool has room for addresses.
    pub fn apply<'p, W: Whereabouts<Self>>(
        &'p mut self,
        coordinator: W,
        application: &'p Application,
    ) -> Applying<'p, Self, W> {
        Applying::new(self, coordinator, application)
    }
}

impl<S: Sockets<N>, C: Clock, const N: usize> Caller for Pool<'_, S, C, N> {
    fn call(&mut self, channel: ChannelId, address: SocketAddrV4) -> Result<(), LinkError> {
        self.connect(channel, address)
    }

    fn own_address(&self) -> Option<Ipv4Addr> {
        self.sockets.own_address()
    }

    fn listener(&self) -> Listener {
        let address = (Ipv4Addr::UNSPECIFIED, self.port).into();
        Listener { address, backlog: false, streams: true, datagrams: false }
    }

    fn addresses(&mut self) -> &mut [SocketAddrV4] {
        self.addresses
    }
}
