//! A board's timer.

use core::task::Waker;

use crate::Instant;

/// The time, and a way to wait for it. The provided methods do not wait at all, which is correct
/// but keeps the processor busy.
pub trait Clock {
    /// The time, on a clock that never goes back.
    fn now(&mut self) -> Instant;

    /// Sleeps until bytes may have come or gone, or at most until `until`: `wfi` on a board.
    fn sleep(&mut self, until: Instant) {
        let _ = until;
    }

    /// Arranges for `waker` to be woken at `until`. Where streams or sockets cannot wake anyone,
    /// as [`Polled`](super::Polled) ones and smoltcp's, so must the device's interrupt.
    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        let _ = until;
        waker.wake_by_ref();
    }
}
