//! The two ends that have no rank: a board that applies, and the coordinator.

use core::net::{Ipv4Addr, SocketAddrV4};

use super::connection::Phase;
use super::{Datagrams, Fragments, Reliable};
use crate::link::apply::Caller;
use crate::link::{
    Application, Applying, ChannelId, Clock, Config, LinkError, Listener, Whereabouts,
};
use crate::wire::handshake::{ANYONE, COORDINATOR};
use crate::{Instant, Key, Rank, Result};

/// Milliseconds after which a coordinator that says nothing is taken for gone, since no kernel tells of
/// its end. One that is there acknowledges every reminder.
const SILENCE: u32 = 4000;

impl<D: Datagrams, W: Fragments<D::Address>, C: Clock> Reliable<D, [D::Address; 0], W, C> {
    /// The coordinator's link, which only accepts. `seed` must be random.
    pub fn for_coordinator(key: Key, seed: u64, socket: D, windows: W, clock: C) -> Result<Self> {
        Self::new(&Config::new(Rank(COORDINATOR), 0, key, seed), socket, [], windows, clock)
    }

    /// Where the caller on `channel` is.
    pub fn caller(&mut self, channel: ChannelId) -> Option<D::Address> {
        self.table.of(channel).ok()?.entry.address
    }
}

impl<D, A, W, C> Reliable<D, A, W, C>
where
    D: Datagrams<Address = SocketAddrV4>,
    A: AsRef<[SocketAddrV4]> + AsMut<[SocketAddrV4]>,
    W: Fragments<SocketAddrV4>,
    C: Clock,
{
    /// A link that has yet to [`apply`](Self::apply). `addresses` is room for every rank's.
    pub fn for_applicant(
        Application { key, seed, sealing, .. }: &Application,
        socket: D,
        addresses: A,
        windows: W,
        clock: C,
    ) -> Result<Self> {
        let config =
            Config { sealing: *sealing, ..Config::new(Rank(ANYONE), 0, key.clone(), *seed) };
        Self::new(&config, socket, addresses, windows, clock)
    }

    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    /// The link then knows its rank, and every rank's address.
    pub fn apply<'a, F: Whereabouts<Self>>(
        &'a mut self,
        coordinator: F,
        application: &'a Application,
    ) -> Applying<'a, Self, F> {
        Applying::new(self, coordinator, application)
    }
}

impl<D, A, W, C> Caller for Reliable<D, A, W, C>
where
    D: Datagrams<Address = SocketAddrV4>,
    A: AsRef<[SocketAddrV4]> + AsMut<[SocketAddrV4]>,
    W: Fragments<SocketAddrV4>,
    C: Clock,
{
    fn call(&mut self, channel: ChannelId, address: SocketAddrV4) -> Result<(), LinkError> {
        self.table.drawn |= u64::from(self.own_address().map_or(0, Ipv4Addr::to_bits)) << 32;
        self.open(channel, address, COORDINATOR)
    }

    fn own_address(&self) -> Option<Ipv4Addr> {
        self.post.socket.own_address()
    }

    fn is_unanswered(&mut self, channel: ChannelId, called: Instant) -> bool {
        let Ok(connection) = self.table.of(channel) else { return true };
        let is_dialling = connection.entry.phase == Phase::Dialling;
        self.now >= if is_dialling { called } else { connection.entry.heard }.plus_millis(SILENCE)
    }

    /// The coordinator takes the address and the port that the call came from.
    fn listener(&self) -> Listener {
        let address = (Ipv4Addr::UNSPECIFIED, 0).into();
        Listener { address, backlog: false, streams: false, datagrams: true }
    }

    fn addresses(&mut self) -> &mut [SocketAddrV4] {
        self.addresses.as_mut()
    }

    fn take_place(&mut self, config: &Config) {
        self.identify(config);
    }
}
