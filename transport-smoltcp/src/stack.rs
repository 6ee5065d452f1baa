//! The user's stack, on Convoke's clock.

use convoke_core::Instant;
use smoltcp::iface::{Interface, PollResult, SocketSet};
use smoltcp::phy::Device;

/// A smoltcp interface, with its device and its sockets.
pub struct Stack<'a, D> {
    /// It must have this rank's address.
    pub interface: Interface,
    /// The network device.
    pub device: D,
    /// The job's sockets, and any of your own.
    pub sockets: SocketSet<'a>,
}

fn stack_time(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros((now.as_nanos() / 1000) as i64)
}

impl<D: Device> Stack<'_, D> {
    pub(crate) fn poll(&mut self, now: Instant) {
        self.interface.poll(stack_time(now), &mut self.device, &mut self.sockets);
    }

    pub(crate) fn transmit(&mut self, now: Instant) {
        let Self { interface, device, sockets } = self;
        while interface.poll_egress(stack_time(now), device, sockets) != PollResult::None {}
    }

    pub(crate) fn poll_at(&mut self, now: Instant) -> Instant {
        let due = self.interface.poll_at(stack_time(now), &self.sockets);
        due.map_or(Instant::NEVER, |due| Instant::from_nanos(due.total_micros() as u64 * 1000))
    }
}
