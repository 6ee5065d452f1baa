//! A UDP socket of a smoltcp stack, as a reliable link sees it.

use core::cell::RefCell;
use core::net::{IpAddr, SocketAddrV4};

use convoke_core::Instant;
use convoke_core::transport::Datagrams;
use smoltcp::iface::SocketHandle;
use smoltcp::phy::Device;
use smoltcp::socket::{Socket as AnyKind, udp::Socket};
use smoltcp::wire::Ipv4Cidr;

use crate::{Address, Stack};

/// A UDP socket of a [`Stack`], lent to a [`Reliable`](convoke_core::transport::Reliable) link.
///
/// The link polls the stack. A frame's arrival must end its clock's sleep.
///
/// In smoltcp, a datagram that waits for ARP blocks all later ones of its socket. So it is dropped when there is one to
/// send to another peer.
pub struct UdpSocket<'s, 'a, D, A = SocketAddrV4> {
    stack: &'s RefCell<Stack<'a, D>>,
    handle: &'s mut SocketHandle,
    port: u16,
    now: Instant,
    /// Whom the queued datagrams are for.
    last: Option<A>,
}

impl<'s, 'a, D: Device> UdpSocket<'s, 'a, D> {
    /// Binds the socket to `port`. It may move within the stack's set, so its `handle` is borrowed.
    ///
    /// # Panics
    /// If that is not a UDP socket of the stack, or if `port` is 0.
    pub fn new(stack: &'s RefCell<Stack<'a, D>>, handle: &'s mut SocketHandle, port: u16) -> Self {
        let mut this = Self { stack, handle, port, now: Instant::ZERO, last: None };
        this.reopen();
        this
    }

    /// The same, for a link whose addresses are `SocketAddr`s.
    #[cfg(feature = "ipv6")]
    pub fn with_ipv6(self) -> UdpSocket<'s, 'a, D, core::net::SocketAddr> {
        let Self { stack, handle, port, now, .. } = self;
        UdpSocket { stack, handle, port, now, last: None }
    }
}

impl<'a, D, A> UdpSocket<'_, 'a, D, A> {
    /// Forgets what is queued. Only a socket that is added anew also forgets whom it waits for.
    fn reopen(&mut self) {
        let sockets = &mut self.stack.borrow_mut().sockets;
        #[allow(
            irrefutable_let_patterns,
            reason = "smoltcp's features decide what kinds there are"
        )]
        let AnyKind::Udp(mut socket) = sockets.remove(*self.handle) else {
            panic!("the handle is not a UDP socket's")
        };
        socket.close();
        assert!(socket.bind(self.port).is_ok(), "a UDP socket needs a port");
        *self.handle = sockets.add(socket);
    }

    fn with<R>(&self, action: impl FnOnce(&mut Socket<'a>) -> R) -> R {
        action(self.stack.borrow_mut().sockets.get_mut(*self.handle))
    }
}

impl<D: Device, A: Address> Datagrams for UdpSocket<'_, '_, D, A> {
    type Address = A;

    fn receive(&mut self, take: &mut dyn FnMut(A, &[u8])) -> bool {
        self.with(|socket| {
            let Ok((bytes, from)) = socket.recv() else { return false };
            A::of((IpAddr::from(from.endpoint.addr), from.endpoint.port).into())
                .into_iter()
                .for_each(|from| take(from, bytes));
            true
        })
    }

    fn send(&mut self, to: A, parts: [&[u8]; 3]) {
        // A datagram that waits for ARP holds up all behind it, for ever if its peer is absent.
        if self.last.replace(to) != Some(to) && self.with(|socket| socket.send_queue() > 0) {
            self.reopen();
        }
        self.with(|socket| {
            if let Ok(mut room) =
                socket.send(parts.iter().map(|part| part.len()).sum(), to.endpoint())
            {
                parts.iter().for_each(|part| {
                    room.split_off_mut(..part.len()).unwrap_or_default().copy_from_slice(part)
                });
            }
        });
        self.transmit(self.now);
    }

    fn own_address(&self) -> Option<IpAddr> {
        crate::address::own(&self.stack.borrow().interface)
    }

    fn everyone(&mut self) -> Option<A> {
        let stack = self.stack.borrow();
        let own = stack.interface.ipv4_addr()?;
        let subnet = stack.interface.ip_addrs().iter().find(|cidr| cidr.address() == own.into())?;
        Some(
            SocketAddrV4::new(Ipv4Cidr::new(own, subnet.prefix_len()).broadcast()?, self.port)
                .into(),
        )
    }

    fn poll(&mut self, now: Instant) {
        self.now = now;
        self.stack.borrow_mut().poll(now);
    }

    fn transmit(&mut self, now: Instant) {
        self.now = now;
        self.stack.borrow_mut().transmit(now);
    }

    fn poll_at(&self, now: Instant) -> Instant {
        self.stack.borrow_mut().poll_at(now)
    }
}
