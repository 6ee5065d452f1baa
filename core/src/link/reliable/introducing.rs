//! Addresses that are learnt, and the two ends that have no rank: a board that applies, and the coordinator.

use core::net::IpAddr;

use super::connection::Phase;
use super::{Datagrams, Fragments, Reliable};
use crate::link::apply::Caller;
use crate::link::{Address, Application, Applying, ChannelId, Clock, Config, LinkError, Locator};
use crate::vocabulary::Listener;
use crate::vocabulary::linking::RECORDS;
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
        let index = self.table.of(channel).ok()?;
        self.table.state(index).address
    }
}

fn applicant(Application { key, seed, sealing, .. }: &Application) -> Config {
    Config { sealing: *sealing, ..Config::new(Rank(ANYONE), 0, key.clone(), *seed) }
}

impl<D, A, W, C> Reliable<D, A, W, C>
where
    D: Datagrams<Address: Address>,
    A: AsRef<[D::Address]> + AsMut<[D::Address]>,
    W: Fragments<D::Address>,
    C: Clock,
{
    /// A link that has yet to [`apply`](Self::apply). `addresses` is room for every rank's.
    #[cfg_attr(target_os = "none", inline(always))]
    pub fn for_applicant(
        application: &Application,
        socket: D,
        addresses: A,
        windows: W,
        clock: C,
    ) -> Result<Self> {
        Self::new(&applicant(application), socket, addresses, windows, clock)
            .map(Self::following_moves)
    }

    /// The same link, which changes its table when a rank says [where it listens](Config::listening_at).
    #[cfg_attr(target_os = "none", inline(always))]
    pub fn following_moves(mut self) -> Self {
        self.note = Some(<Self as Caller>::note);
        self
    }

    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    /// The link then knows its rank, and every rank's address.
    pub fn apply<'a, F: Locator<Self>>(
        &'a mut self,
        coordinator: F,
        application: &'a Application,
    ) -> Applying<'a, Self, F> {
        Applying::new(self, coordinator, application)
    }
}

impl<D, A, W, C> Caller for Reliable<D, A, W, C>
where
    D: Datagrams<Address: Address>,
    A: AsRef<[D::Address]> + AsMut<[D::Address]>,
    W: Fragments<D::Address>,
    C: Clock,
{
    type Address = D::Address;

    /// The coordinator takes the address and the port that the call came from.
    fn listener(&self) -> Listener {
        Listener { datagrams: true, ..Listener::NOWHERE }
    }

    fn own_address(&self) -> Option<IpAddr> {
        self.secure.socket.own_address()
    }

    fn addresses(&mut self) -> &mut [D::Address] {
        self.addresses.as_mut()
    }

    fn begin(&mut self, application: &Application) {
        // The coordinator may pass on the calls of boards that have TCP.
        RECORDS.link();
        self.identify(&applicant(application));
    }

    fn call(&mut self, channel: ChannelId, address: D::Address) -> Result<(), LinkError> {
        self.table.origin[2] |=
            u64::from(self.own_address().map_or(0, super::super::address::low_bits)) << 32;
        self.coordinator = Some(address);
        self.open(channel, address, COORDINATOR)
    }

    fn is_unanswered(&mut self, channel: ChannelId, called: Instant) -> bool {
        let Ok(index) = self.table.of(channel) else { return true };
        let state = self.table.state(index);
        self.now
            >= if state.phase == Phase::Dialling { called } else { state.heard }
                .plus_millis(SILENCE)
    }

    fn note(&mut self, rank: Rank, listener: &Listener) {
        let coordinator = self.coordinator.unwrap_or(Address::NOWHERE);
        coordinator.note(self.addresses.as_mut(), rank, (listener, listener.datagrams));
    }

    fn take_place(&mut self, config: &Config) {
        self.identify(config);
    }
}
