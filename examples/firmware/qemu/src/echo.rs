//! A socket of the firmware's own, which echoes at port 7 whether a job runs or not.

use convoke_core::Instant;
use convoke_core::transport::Clock;
use smoltcp::iface::SocketHandle;
use smoltcp::socket::tcp::{Socket, State};

use crate::{Network, SocketMemory, Timer, log_peak_stack};

/// The stack has just been polled when its clock is told to sleep, so that is the moment to serve
/// other sockets.
#[derive(Clone, Copy)]
pub struct Echo {
    network: &'static Network,
    socket: SocketHandle,
}

impl Echo {
    pub fn new(network: &'static Network, memory: &'static mut SocketMemory) -> Self {
        Self { network, socket: network.add_socket(memory) }
    }

    /// Returns whether the stack has something new to send.
    fn serve(&self) -> bool {
        let mut stack = self.network.0.borrow_mut();
        let (socket, mut bytes) = (stack.sockets.get_mut::<Socket>(self.socket), [0; 64]);
        let room = (socket.send_capacity() - socket.send_queue()).min(bytes.len());
        if let Ok(len @ 1..) = socket.recv_slice(&mut bytes[..room]) {
            return socket.send_slice(&bytes[..len]).is_ok();
        }
        match socket.state() {
            State::Closed => socket.listen(7).is_ok(),
            State::CloseWait if !socket.can_recv() => {
                socket.close();
                log_peak_stack();
                true
            }
            _ => false,
        }
    }
}

impl Clock for Echo {
    fn now(&mut self) -> Instant {
        Timer.now()
    }

    fn sleep(&mut self, until: Instant) {
        if !self.serve() {
            Timer.sleep(until);
        }
    }
}
