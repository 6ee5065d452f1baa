//! One of the link's sockets, from listening through use and back.

use core::time::Duration;

use convoke_core::Instant;
use convoke_core::transport::ChannelId;
use smoltcp::iface::SocketHandle;
use smoltcp::socket::tcp::{Socket, State};

/// How long a socket may take over opening at a peer's wish, or over closing.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    /// smoltcp has no backlog, so every socket that has nothing else to do listens.
    Listening,
    /// Somebody has connected, or begun to.
    Called,
    Dialling(ChannelId),
    /// A dial went unanswered, and the engine is not told yet. The stack sends one ARP request a
    /// second, so a peer that is absent must leave some seconds to the others.
    Resting(ChannelId),
    Open(ChannelId),
    Closing,
}

pub(crate) struct Pooled {
    pub(crate) handle: SocketHandle,
    pub(crate) duty: Duty,
    /// When the duty ends by itself.
    pub(crate) until: Instant,
    /// The engine's last read, or write, fell short.
    pub(crate) wants_to_read: bool,
    pub(crate) wants_to_write: bool,
}

/// Makes the socket forget its peer without a word, since even a reset would need its address.
pub(crate) fn listen(socket: &mut Socket<'_>, port: u16) {
    socket.abort();
    // It fails only for an open socket, or for port 0, which the link has refused.
    let _ = socket.listen(port);
}

impl Pooled {
    pub(crate) fn new(handle: SocketHandle) -> Self {
        let (duty, until) = (Duty::Listening, Instant::NEVER);
        Self { handle, duty, until, wants_to_read: false, wants_to_write: false }
    }

    pub(crate) fn channel(&self) -> Option<ChannelId> {
        match self.duty {
            Duty::Dialling(channel) | Duty::Resting(channel) | Duty::Open(channel) => Some(channel),
            Duty::Listening | Duty::Called | Duty::Closing => None,
        }
    }

    pub(crate) fn close(&mut self, socket: &mut Socket<'_>, now: Instant) {
        match self.duty {
            Duty::Open(_) => socket.close(),
            _ => socket.abort(),
        }
        (self.duty, self.until) = (Duty::Closing, now + PATIENCE);
    }

    /// Follows what the stack has done to the socket. `rest` is for a dial that has timed out.
    pub(crate) fn tend(
        &mut self,
        socket: &mut Socket<'_>,
        port: u16,
        now: Instant,
        rest: Duration,
    ) {
        let (state, overdue) = (socket.state(), now >= self.until);
        (self.duty, self.until) = match self.duty {
            Duty::Listening if state != State::Listen => (Duty::Called, now + PATIENCE),
            Duty::Called | Duty::Closing if overdue || !socket.is_active() => {
                listen(socket, port);
                (Duty::Listening, Instant::NEVER)
            }
            Duty::Closing => {
                // Unread bytes would close the window, and hold back the peer's own end.
                while socket.recv(|bytes| (bytes.len(), !bytes.is_empty())) == Ok(true) {}
                return;
            }
            Duty::Dialling(channel) if !matches!(state, State::SynSent | State::SynReceived) => {
                (Duty::Open(channel), Instant::NEVER)
            }
            Duty::Dialling(channel) if overdue => {
                #[cfg(feature = "defmt")]
                defmt::debug!("no answer from {}", socket.remote_endpoint());
                listen(socket, port);
                socket.abort();
                (Duty::Resting(channel), now + rest)
            }
            Duty::Resting(channel) if overdue => (Duty::Open(channel), Instant::NEVER),
            _ => return,
        };
    }

    /// Whether what the engine waits for has happened, or never will.
    pub(crate) fn has_news(&self, socket: &Socket<'_>) -> bool {
        let readable = self.wants_to_read && (socket.can_recv() || !socket.may_recv());
        let writable = self.wants_to_write && (socket.can_send() || !socket.may_send());
        matches!(self.duty, Duty::Open(_)) && (readable || writable)
    }
}
