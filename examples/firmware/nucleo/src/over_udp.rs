//! A rank on one UDP socket of embassy-net, which finds the coordinator by the job's name.

use core::net::{Ipv4Addr, SocketAddrV4};
use core::task::{Context, Waker};
use core::time::Duration;

use convoke_core::transport::{Application, ByName, Datagrams, FixedFragments, Reliable};
use convoke_core::{Instant, Result};
use embassy_executor::Spawner;
use embassy_futures::poll_once;
use embassy_net::udp::{PacketMetadata, UdpMetadata, UdpSocket};
use embassy_net::{IpAddress, Stack};
use static_cell::ConstStaticCell as Static;

use crate::constants::{JOB, KEY, PORT, RANKS};
use crate::node::{self, CONNECTIONS, Round};
use crate::timer::Timer;

pub const SOCKETS: usize = 1;

/// The stack sends one ARP request a second, so a datagram that waits longer is for somebody absent.
const STALL: Duration = Duration::from_millis(1500);

/// Beside the connections, one entry is for a caller and one for hearing a broadcast.
type Fragments = FixedFragments<SocketAddrV4, { CONNECTIONS + 2 }>;

pub struct Sockets {
    stack: Stack<'static>,
    socket: UdpSocket<'static>,
    windows: &'static mut Fragments,
}

impl Sockets {
    /// Call it once.
    pub fn new(_: Spawner, stack: Stack<'static>) -> Self {
        static HEADS: Static<[[PacketMetadata; 16]; 2]> =
            Static::new([[PacketMetadata::EMPTY; _]; _]);
        static BYTES: Static<[[u8; 4096]; 2]> = Static::new([[0; _]; _]);
        static WINDOWS: Static<Fragments> = Static::new(Fragments::new());

        let ([senders, addressees], [received, unsent]) = (HEADS.take(), BYTES.take());
        let socket = UdpSocket::new(stack, senders, received, addressees, unsent);
        Self { stack, socket, windows: WINDOWS.take() }
    }

    /// Waits for a job, takes any rank in it, and returns the survey's checksum.
    pub async fn take_part(&mut self, seed: u64, report: impl FnMut(Round)) -> Result<u32> {
        let mut socket = Socket { stack: self.stack, socket: &mut self.socket, stalls: None };
        socket.reopen();
        let application = Application::new(None, KEY, seed);
        let addresses = [SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0); RANKS];
        let mut link =
            Reliable::for_applicant(&application, socket, addresses, &mut *self.windows, Timer)?;
        let config = link.apply(ByName::new(JOB), &application).await?;
        let board = node::board(config, link)?;
        node::run(&board, report).await
    }
}

struct Socket<'a> {
    stack: Stack<'static>,
    socket: &'a mut UdpSocket<'static>,
    /// When to give up on the datagrams that wait to leave.
    stalls: Option<Instant>,
}

impl Socket<'_> {
    /// Forgets what is queued.
    fn reopen(&mut self) {
        self.socket.close();
        self.socket.bind(PORT).expect("a closed socket can be bound");
        self.stalls = None;
    }
}

impl Datagrams for Socket<'_> {
    type Address = SocketAddrV4;

    fn receive(&mut self, take: &mut dyn FnMut(SocketAddrV4, &[u8])) -> bool {
        let pass_on = |bytes: &[u8], UdpMetadata { endpoint, .. }| {
            let IpAddress::Ipv4(ip) = endpoint.addr;
            take(SocketAddrV4::new(ip, endpoint.port), bytes);
        };
        poll_once(self.socket.recv_from_with(pass_on)).is_ready()
    }

    fn send(&mut self, to: SocketAddrV4, parts: [&[u8]; 3]) {
        let len = parts.iter().map(|part| part.len()).sum();
        let fill = |room: &mut [u8]| {
            room.iter_mut().zip(parts.into_iter().flatten()).for_each(|(to, from)| *to = *from);
            (len, ())
        };
        let _ = poll_once(self.socket.send_to_with(len, to, fill));
    }

    fn everyone(&mut self) -> Option<SocketAddrV4> {
        Some(SocketAddrV4::new(self.stack.config_v4()?.address.broadcast()?, PORT))
    }

    /// A datagram that waits for ARP holds up all behind it, for ever if its peer is absent.
    fn poll(&mut self, now: Instant) {
        if poll_once(self.socket.flush()).is_ready() {
            self.stalls = None;
        } else if now >= *self.stalls.get_or_insert(now + STALL) {
            self.reopen();
        }
    }

    fn watch(&mut self, waker: &Waker) {
        if self.socket.poll_recv_ready(&mut Context::from_waker(waker)).is_ready() {
            waker.wake_by_ref();
        }
    }
}
