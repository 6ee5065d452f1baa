//! Calling the coordinator through one of a pool's sockets.

use core::net::IpAddr;

use super::{Pool, Sockets};
use crate::link::apply::Caller;
use crate::link::{Address, Application, Applying, ChannelId, Clock, LinkError, Locator};
use crate::vocabulary::{Listener, Rank};

impl<S: Sockets<N, A>, C: Clock, const N: usize, A: Address> Pool<'_, S, C, N, A> {
    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    /// The pool then knows every rank's address.
    ///
    /// The job may have as many ranks as the pool has room for addresses.
    pub fn apply<'p, W: Locator<Self>>(
        &'p mut self,
        coordinator: W,
        application: &'p Application,
    ) -> Applying<'p, Self, W> {
        Applying::new(self, coordinator, application)
    }
}

impl<S: Sockets<N, A>, C: Clock, const N: usize, A: Address> Caller for Pool<'_, S, C, N, A> {
    type Address = A;

    fn call(&mut self, channel: ChannelId, address: A) -> Result<(), LinkError> {
        self.coordinator = address;
        self.connect(channel, address)
    }

    fn own_address(&self) -> Option<IpAddr> {
        self.sockets.own_address()
    }

    fn listener(&self) -> Listener {
        Listener { port: self.port.to_le_bytes(), streams: true, ..Listener::NOWHERE }
    }

    fn note(&mut self, rank: Rank, listener: &Listener) {
        self.coordinator.note(self.addresses, rank, (listener, listener.has_tcp()));
    }

    fn addresses(&mut self) -> &mut [A] {
        self.addresses
    }
}
