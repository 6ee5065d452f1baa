//! Flow control. Each end grants the other some bytes, which are those of its unexpected queue.

use super::Connection;
use crate::vocabulary::Cause;
use crate::vocabulary::linking::QUEUES;
use crate::wire::frame::{Code, ENVELOPE_COST};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Credit {
    /// What the peer has granted, and what is left of that.
    pub(crate) window: u32,
    pub(crate) left: u32,
    /// What we have granted, and what the peer has left of that.
    granted: u32,
    unspent: u32,
    /// What is free again, and has not been returned.
    pub(crate) owed: u32,
}

impl Credit {
    pub(super) const NONE: Self = Self::new(0, 0);

    pub(crate) const fn new(window: u32, granted: u32) -> Self {
        Self { window, left: window, granted, unspent: granted, owed: 0 }
    }

    /// Whether we may send a message with so many bytes of payload.
    #[inline]
    pub(crate) fn covers(&self, payload: usize) -> bool {
        payload + ENVELOPE_COST <= self.left as usize
    }

    #[inline]
    pub(crate) fn spend(&mut self, payload: usize) {
        self.left -= (payload + ENVELOPE_COST) as u32;
    }

    /// Whether the peer may send us such a message.
    #[cfg(not(target_os = "none"))]
    #[inline]
    pub(crate) fn allows(&self, payload: u32) -> bool {
        payload + ENVELOPE_COST as u32 <= self.unspent
    }

    /// The peer has sent such a message. Fails if it had no right to.
    #[inline]
    pub(crate) fn charge(&mut self, payload: u32) -> Result<(), Cause> {
        let unspent = self.unspent.checked_sub(payload + ENVELOPE_COST as u32);
        unspent.map(|unspent| self.unspent = unspent).ok_or(Cause::Garbled)
    }

    /// That message takes no more room.
    #[inline]
    pub(crate) fn refund(&mut self, payload: u32) {
        self.owed += payload + ENVELOPE_COST as u32;
    }

    /// Whether the peer might lack the credit for a short message, although there is room for it.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        let (half, most) = (self.granted / 2, self.granted - self.granted / 4);
        QUEUES.is_linked()
            && (self.owed >= half || self.owed + ENVELOPE_COST as u32 >= most)
            && self.owed > 0
    }

    #[inline]
    pub(crate) fn may_share_a_write(&self) -> bool {
        QUEUES.is_linked() && self.owed > self.granted / 32
    }

    /// Whether all has come back, so that every message is known to have arrived.
    pub(crate) fn is_whole(&self) -> bool {
        self.left == self.window
    }

    pub(super) fn on_return(&mut self, bytes: u32) -> Result<(), Cause> {
        let left = self.left.checked_add(bytes).filter(|&left| left <= self.window);
        left.map(|left| self.left = left).ok_or(Cause::Garbled)
    }
}

impl Connection<'_> {
    /// Credit goes back early when it can share a write, so that it seldom needs one of its own.
    #[inline]
    pub(crate) fn return_credit_with_a_write(&mut self) {
        if self.state.credit.may_share_a_write() {
            self.return_credit();
        }
    }

    pub(crate) fn return_credit(&mut self) {
        let owed = self.state.credit.owed;
        if QUEUES.is_linked() && owed > 0 && self.put(Code::Credit, 0, &owed.to_le_bytes()) {
            (self.state.credit.owed, self.state.credit.unspent) =
                (0, self.state.credit.unspent + owed);
        }
    }
}
