//! A PC's UDP socket, for the core's [`Reliable`](convoke_core::transport::Reliable) link.
//!
//! Programs use the `convoke` crate, with `convoke run --transport udp`. A rank's waiting and its
//! progress thread are in `convoke-runtime`, which sends to each peer by TCP or through this socket.

// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]
// Only the crate `convoke` is to depend on it, and all of it changes with any release.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod subnet;

use std::io::{self, ErrorKind, IoSliceMut, Write};
use std::net::SocketAddr;
use std::sync::Once;

use convoke_core::transport::Datagrams;
use convoke_core::{Instant, Rank};
use mio::{Interest, Registry, Token};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::SockRef;
pub use subnet::{Subnet, bind_shared};

/// The system may join datagrams of one sender, up to this many bytes.
const RECEIVE_BATCH: usize = 1 << 16;
/// How many of those one system call receives.
const BATCH: usize = 8;
/// The longest batch that is sent, which must fit in one IP packet's length.
const LONGEST_BATCH: usize = 60_000;
/// Room for bursts from several peers. The system may allow less.
const BUFFER: usize = 4 << 20;

/// A socket that sends a run of datagrams to one peer in one system call, and receives several in
/// one, where the system can.
pub struct UdpSocket {
    own: Port,
    /// Where a broadcast goes, and the socket that hears those of others.
    everyone: Option<SocketAddr>,
    shared: Option<Port>,
    /// Datagrams that are still to be sent. All but the last have the length given with their address.
    batch: Vec<u8>,
    route: Option<(SocketAddr, usize)>,
    receive_buffers: Vec<u8>,
    received: [RecvMeta; BATCH],
    /// How many receive buffers are filled, and the next datagram's buffer and place in it.
    filled: usize,
    next: (usize, usize),
}

struct Port {
    socket: mio::net::UdpSocket,
    state: UdpSocketState,
}

impl Port {
    fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        // A smaller buffer only loses more.
        let _ = SockRef::from(&socket).set_recv_buffer_size(BUFFER);
        let _ = SockRef::from(&socket).set_send_buffer_size(BUFFER);
        let state = UdpSocketState::new((&socket).into())?;
        Ok(Self { socket: mio::net::UdpSocket::from_std(socket), state })
    }
}

impl UdpSocket {
    /// Takes over a socket that is bound.
    pub fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        Ok(Self {
            own: Port::new(socket)?,
            everyone: None,
            shared: None,
            batch: Vec::new(),
            route: None,
            receive_buffers: vec![0; BATCH * RECEIVE_BATCH],
            received: [RecvMeta::default(); BATCH],
            filled: 0,
            next: (0, 0),
        })
    }

    /// The longest datagram to send among `peers`: off loopback, what every IPv6 path must carry.
    pub fn mtu(peers: &[SocketAddr]) -> usize {
        if peers.iter().all(|peer| peer.ip().is_loopback()) { 8192 } else { 1232 }
    }

    /// Sends and hears broadcasts at `port`, on the subnet of this host that has the most of the `peers`.
    /// If that cannot be done, the job finds out as it would of a firewall.
    pub fn join_subnet(&mut self, peers: &[SocketAddr], port: u16) {
        self.everyone = subnet::broadcast_address(peers)
            .filter(|_| self.own.socket.set_broadcast(true).is_ok())
            .map(|ip| (ip, port).into());
        self.shared = self.everyone.and_then(|at| subnet::bind_shared(at).and_then(Port::new).ok());
    }

    /// Has a poller give `token` when a datagram arrives.
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        let mut ports = self.shared.iter_mut().chain([&mut self.own]);
        ports.try_for_each(|port| registry.register(&mut port.socket, token, Interest::READABLE))
    }

    fn refill(&mut self) -> io::Result<usize> {
        let mut buffers = self.receive_buffers.chunks_mut(RECEIVE_BATCH).map(IoSliceMut::new);
        let mut buffers: [_; BATCH] =
            std::array::from_fn(|_| buffers.next().unwrap_or(IoSliceMut::new(&mut [])));
        let mut receive = |Port { socket, state }: &Port| {
            socket.try_io(|| state.recv(socket.into(), &mut buffers, &mut self.received))
        };
        // Connections come first, so that another job's broadcasts cannot shut them out.
        receive(&self.own).or_else(|error| self.shared.as_ref().map_or(Err(error), receive))
    }
}

impl Datagrams for UdpSocket {
    type Address = SocketAddr;

    fn receive(&mut self, take: &mut dyn FnMut(SocketAddr, &[u8])) -> bool {
        if self.next.0 == self.filled {
            match self.refill() {
                Ok(filled @ 1..) => (self.filled, self.next) = (filled, (0, 0)),
                // Word that an earlier datagram found nobody. There may be more behind it.
                Err(error) => {
                    return matches!(
                        error.kind(),
                        ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused
                    );
                }
                Ok(0) => return false,
            }
        }
        let (buffer, start) = self.next;
        let RecvMeta { addr, len, stride, .. } = self.received[buffer];
        let end = len.min(start + stride.max(1));
        self.next = if end < len { (buffer, end) } else { (buffer + 1, 0) };
        take(addr, &self.receive_buffers[buffer * RECEIVE_BATCH..][start..end]);
        true
    }

    fn send(&mut self, to: SocketAddr, parts: [&[u8]; 3]) {
        let (len, so_far) = (parts.iter().map(|part| part.len()).sum(), self.batch.len());
        let joins = self.route.is_some_and(|(address, stride)| {
            (address, so_far % stride) == (to, 0)
                && len <= stride
                && so_far + len <= LONGEST_BATCH.min(stride * self.own.state.max_gso_segments())
        });
        if !joins {
            self.transmit(Instant::ZERO);
            self.route = Some((to, len));
        }
        parts.iter().for_each(|part| self.batch.extend_from_slice(part));
    }

    fn everyone(&mut self) -> Option<SocketAddr> {
        self.everyone
    }

    fn report_unreached(&mut self, rank: Rank) {
        // If the standard error is full or closed, there is nobody to tell.
        let _ = writeln!(
            io::stderr(),
            "convoke: UDP broadcast does not reach rank {rank}, so broadcasts follow a tree. \
             It needs one IPv4 subnet, with no firewall in the way"
        );
    }

    fn transmit(&mut self, _: Instant) {
        if let Some((destination, stride)) = self.route.take() {
            let segment_size = Some(stride).filter(|&stride| stride < self.batch.len());
            let batch = Transmit {
                destination,
                ecn: None,
                contents: &self.batch,
                segment_size,
                src_ip: None,
            };
            // What the system refuses is lost, like any other datagram.
            let Port { socket, state } = &self.own;
            let sent = socket.try_io(|| state.try_send(socket.into(), &batch));
            if sent.is_err_and(|error| error.raw_os_error() == Some(libc::EMSGSIZE)) {
                static SAID: Once = Once::new();
                SAID.call_once(|| _ = writeln!(io::stderr(), "convoke: the way to {destination} cannot carry datagrams of {stride} bytes: use --transport tcp"));
            }
            self.batch.clear();
        }
    }
}
