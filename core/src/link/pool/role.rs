//! One of a pool's sockets, from listening through use and back.

use core::ops::Range;

use super::{Pool, SocketState, Sockets};
use crate::Instant;
use crate::link::ChannelId;

/// How long a socket may take over opening at a peer's wish, or over closing, in milliseconds.
const PATIENCE: u32 = 8000;
/// How long a dial may go unanswered, and how long it then rests. The first is time for an ARP
/// request and for a SYN to be sent again. Both are random, so that no absent peer can keep in
/// step with a stack's one ARP request a second.
pub(super) const DIAL: Range<u32> = 1200..2400;
const REST: Range<u32> = 0..2400;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SocketRole {
    /// Small stacks have no backlog, so every socket that has nothing else to do listens.
    Listening,
    /// Somebody has connected, or begun to.
    Called,
    Dialling,
    /// A dial went unanswered, and the engine is not told yet. smoltcp sends one ARP request a
    /// second, so a peer that is absent must leave some seconds to the others.
    Resting,
    Open,
    Closing,
}

#[derive(Clone, Copy)]
pub(super) struct Pooled {
    pub(super) role: SocketRole,
    /// When the role ends by itself.
    pub(super) until: Instant,
    /// From the dial or the accept until the close.
    pub(super) channel: Option<ChannelId>,
    /// The engine's last read, or write, fell short.
    pub(super) wants_to_read: bool,
    pub(super) wants_to_write: bool,
}

impl Pooled {
    /// It may still be ending a connection of an earlier job.
    pub(super) fn closing(now: Instant) -> Self {
        let (role, until) = (SocketRole::Closing, now.plus_millis(PATIENCE));
        Self { role, until, channel: None, wants_to_read: false, wants_to_write: false }
    }
}

impl<S: Sockets<N, A>, C, const N: usize, A> Pool<'_, S, C, N, A> {
    /// Follows what the stack has done to a socket.
    pub(super) fn sync_socket(&mut self, socket: usize) {
        let (state, now, pooled) = (self.sockets.state(socket), self.now, &mut self.pooled[socket]);
        let overdue = now >= pooled.until;
        (pooled.role, pooled.until) = match (pooled.role, state) {
            (SocketRole::Listening, SocketState::Listening) => return,
            (SocketRole::Listening, _) => (SocketRole::Called, now.plus_millis(PATIENCE)),
            (SocketRole::Called, SocketState::Opening | SocketState::Open) if !overdue => return,
            (SocketRole::Closing, SocketState::Open) if !overdue => {
                // Unread bytes would close the window, and hold back the peer's own end.
                while let Ok(1..) = self.sockets.read(socket, &mut [0; 64]) {}
                return;
            }
            (SocketRole::Called | SocketRole::Closing, _) => {
                self.sockets.listen(socket, self.port);
                (SocketRole::Listening, Instant::NEVER)
            }
            (SocketRole::Dialling, SocketState::Opening) if overdue => {
                self.sockets.abort(socket);
                (SocketRole::Resting, now.plus_millis(super::draw(&mut self.random, REST)))
            }
            (SocketRole::Dialling, SocketState::Opening) | (SocketRole::Open, _) => return,
            (SocketRole::Resting, _) if !overdue => return,
            (SocketRole::Dialling | SocketRole::Resting, _) => (SocketRole::Open, Instant::NEVER),
        };
    }

    /// Whether what the engine waits for has happened, or never will.
    pub(super) fn has_news(&self, socket: usize) -> bool {
        let Pooled { role, wants_to_read, wants_to_write, .. } = self.pooled[socket];
        role == SocketRole::Open
            && (wants_to_read && self.sockets.can_read(socket)
                || wants_to_write && self.sockets.can_write(socket))
    }

    /// The first socket that has `role` and is in `state`.
    pub(super) fn find(&self, role: SocketRole, state: SocketState) -> Option<usize> {
        (0..N)
            .find(|&socket| self.pooled[socket].role == role && self.sockets.state(socket) == state)
    }
}
