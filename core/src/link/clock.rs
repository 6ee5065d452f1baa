//! A board's timer.

use core::task::Waker;
use core::time::Duration;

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

/// Turns a 32-bit counter that wraps round into the time. It must be given the count at least once in each lap.
///
/// ```
/// use convoke_core::transport::Uptime;
/// use core::time::Duration;
///
/// let mut uptime = Uptime::new(1000);
/// let before = uptime.now(u32::MAX - 1);
/// assert_eq!(uptime.now(3) - before, Duration::from_millis(5));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Uptime {
    hertz: u32,
    ticks: u64,
}

impl Uptime {
    /// For a counter that counts up so many times in a second, which must not be 0.
    pub const fn new(hertz: u32) -> Self {
        assert!(hertz > 0, "a counter must count");
        Self { hertz, ticks: 0 }
    }

    /// The time at which the counter shows `count`.
    pub fn now(&mut self, count: u32) -> Instant {
        self.ticks += u64::from(count.wrapping_sub(self.ticks as u32));
        let hertz = u64::from(self.hertz);
        Instant::ZERO
            + Duration::new(self.ticks / hertz, (self.ticks % hertz * 1_000_000_000 / hertz) as u32)
    }
}
