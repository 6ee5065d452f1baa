//! embassy's timer as Convoke's clock.

use core::pin::pin;
use core::task::{Context, Waker};

use convoke_core::Instant;
use convoke_core::transport::Clock;

pub struct Timer;

impl Clock for Timer {
    fn now(&mut self) -> Instant {
        Instant::from_nanos(embassy_time::Instant::now().as_micros() * 1000)
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        let at = embassy_time::Instant::from_micros(until.as_nanos().div_ceil(1000));
        // A timer's first poll always sets the alarm, which outlives it.
        let _ = pin!(embassy_time::Timer::at(at)).poll(&mut Context::from_waker(waker));
    }
}
