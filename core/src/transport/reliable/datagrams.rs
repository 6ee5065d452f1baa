//! What the reliable protocol needs of a network.

use core::task::Waker;

use crate::Instant;

/// One socket for datagrams, under a [`Reliable`](super::Reliable) link. No method may block.
///
/// Datagrams may be lost, doubled, reordered or damaged.
pub trait Datagrams {
    /// Where a datagram comes from, or goes.
    type Address: Copy;

    /// Gives `take` the next datagram that has arrived. Returns whether there was one.
    fn receive(&mut self, take: &mut dyn FnMut(Self::Address, &[u8])) -> bool;

    /// Sends the parts as one datagram, at the latest at the next [`transmit`](Self::transmit). One
    /// for which there is no room is dropped.
    fn send(&mut self, to: Self::Address, parts: [&[u8]; 3]);

    /// Lets a stack receive and run its timers.
    fn poll(&mut self, now: Instant) {
        let _ = now;
    }

    /// No more is sent for now, so what has gathered should leave.
    fn transmit(&mut self, now: Instant) {
        let _ = now;
    }

    /// When it next needs polling if nothing arrives.
    fn poll_at(&self, now: Instant) -> Instant {
        let _ = now;
        Instant::NEVER
    }

    /// Arranges, if it can, for `waker` to be woken when a datagram arrives.
    fn watch(&mut self, waker: &Waker) {
        let _ = waker;
    }
}
