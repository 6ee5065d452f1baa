//! A rank's link: TCP to some peers, and reliable datagrams to the others.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use convoke_core::transport::{
    Broadcaster, ChannelId, Clock, Config, FragmentEntry, Incoming, Link, LinkError, Listener,
    Reliable,
};
use convoke_core::{Instant, Rank, Result};
use convoke_heap::HeapWindows;
use convoke_udp::UdpSocket;

use crate::link::TcpLink;
use crate::poller::{DATAGRAMS, Poller};
use crate::spin::Spin;
use crate::{Roster, system_error};

/// Entries for callers that have not proved themselves.
const SPARE_CONNECTIONS: usize = 16;
/// The bytes that all peers' windows in one direction share, since even short messages touch all of one.
const WINDOWS: usize = 4 << 20;

/// Above the ports that Linux hands out by itself.
const BROADCAST_PORTS: Range<u64> = 61_000..65_536;

/// A board has only its own socket to hear with. Without boards, each job has a port to itself, mostly.
fn broadcast_port(peers: &[Listener], job: u64) -> u16 {
    let Range { start, end } = BROADCAST_PORTS;
    let board = peers.iter().find(|peer| !peer.backlog);
    board.map_or((start + job % (end - start)) as u16, |board| board.address.port())
}

type Udp = Reliable<UdpSocket, Vec<SocketAddr>, HeapWindows<SocketAddr>, Epoch>;

/// The TCP link's clock, so that both tell one time.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(pub(crate) std::time::Instant);

impl Clock for Epoch {
    fn now(&mut self) -> Instant {
        Instant::ZERO + self.0.elapsed()
    }
}

/// The [`Link`] of a [`Node`](crate::Node).
pub struct HostLink {
    pub(crate) tcp: TcpLink,
    /// Only if some peer is reached so.
    udp: Option<Box<Udp>>,
    rank: Rank,
    peers: Arc<[Listener]>,
    /// For each channel.
    is_udp: Vec<bool>,
}

impl HostLink {
    pub(crate) fn new(
        config: &Config,
        roster: Roster,
        poller: Arc<Poller>,
        may_spin: bool,
    ) -> Result<Self> {
        let Roster { listener, socket, peers, .. } = roster;
        let tcp = TcpLink::new(listener, peers.clone(), poller.clone(), may_spin);
        let tcp = tcp.map_err(system_error("listen for peers"))?;
        let own = peers.get(config.rank.index());
        let udp_peers =
            peers.iter().filter(|peer| own.is_some_and(|own| own.uses_datagrams(peer))).count();
        let addresses: Vec<_> = peers.iter().map(|peer| peer.address).collect();
        let open = || -> io::Result<_> {
            let mut socket = UdpSocket::new(socket)?;
            socket.join_subnet(&addresses, broadcast_port(&peers, config.job));
            socket.register(&poller.registry, DATAGRAMS)?;
            Ok(socket)
        };
        let mut udp = None;
        if udp_peers > 0 {
            let socket = open().map_err(system_error("open a UDP socket"))?;
            let fragment = UdpSocket::mtu(&addresses) - FragmentEntry::OVERHEAD;
            let window = (WINDOWS / (udp_peers * fragment)).clamp(8, FragmentEntry::MAX_WINDOW);
            // Two ranks that dial each other at once have two connections for a moment.
            let windows = HeapWindows::new(2 * udp_peers + SPARE_CONNECTIONS, window, fragment);
            udp = Some(Box::new(Reliable::new(config, socket, addresses, windows, tcp.epoch)?));
        }
        Ok(Self { tcp, udp, rank: config.rank, peers, is_udp: Vec::new() })
    }

    pub(crate) fn spin(&mut self) -> &mut Spin {
        &mut self.tcp.spin
    }

    fn assign(&mut self, channel: ChannelId, is_udp: bool) {
        self.is_udp.resize(self.is_udp.len().max(channel.index() + 1), false);
        self.is_udp[channel.index()] = is_udp;
    }

    #[inline]
    fn udp_of(&mut self, channel: ChannelId) -> Option<&mut Udp> {
        self.udp.as_deref_mut().filter(|_| self.is_udp.get(channel.index()) == Some(&true))
    }

    fn note(&mut self, moved: Result<usize, LinkError>) -> Result<usize, LinkError> {
        if moved.is_ok_and(|len| len > 0) {
            self.spin().note_activity();
        }
        moved
    }
}

impl Link for HostLink {
    fn now(&mut self) -> Instant {
        self.tcp.now()
    }

    fn refresh(&mut self) {
        self.tcp.refresh();
        self.udp.iter_mut().for_each(|udp| udp.refresh());
    }

    fn ready(&mut self) -> Option<ChannelId> {
        self.tcp.ready().or_else(|| self.udp.as_mut()?.ready())
    }

    fn poll_at(&self) -> Instant {
        self.udp.iter().map(|udp| udp.poll_at()).fold(self.tcp.poll_at(), Instant::min)
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        self.assign(
            channel,
            self.peers[self.rank.index()].uses_datagrams(&self.peers[peer.index()]),
        );
        match self.udp_of(channel) {
            Some(udp) => udp.dial(channel, peer),
            None => self.tcp.dial(channel, peer),
        }
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.udp.as_mut().and_then(|udp| udp.incoming()).or_else(|| self.tcp.incoming())
    }

    fn accept(&mut self, channel: ChannelId) {
        let is_udp = self.udp.as_mut().is_some_and(|udp| udp.incoming().is_some());
        self.assign(channel, is_udp);
        match self.udp_of(channel) {
            Some(udp) => udp.accept(channel),
            None => self.tcp.accept(channel),
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let Some(udp) = self.udp_of(channel) else { return self.tcp.read(channel, buffers) };
        let moved = udp.read(channel, buffers);
        self.note(moved)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let Some(udp) = self.udp_of(channel) else { return self.tcp.write(channel, buffers) };
        let moved = udp.write(channel, buffers);
        self.note(moved)
    }

    fn transmit(&mut self) {
        self.udp.iter_mut().for_each(|udp| udp.transmit());
    }

    fn host(&self, rank: Rank) -> u32 {
        self.tcp.host(rank)
    }

    fn broadcaster(&mut self) -> Option<Broadcaster<'_>> {
        self.udp.as_mut()?.broadcaster()
    }

    fn is_lingering(&mut self) -> bool {
        self.udp.as_mut().is_some_and(|udp| udp.is_lingering())
    }

    fn close(&mut self, channel: ChannelId) {
        match self.udp_of(channel) {
            Some(udp) => udp.close(channel),
            None => self.tcp.close(channel),
        }
    }
}
