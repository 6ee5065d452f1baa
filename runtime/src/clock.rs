//! The system's clock, for the core.

use convoke_core::Instant;
use convoke_core::transport::Clock;

/// The link's clock, so that its parts tell one time.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(pub(crate) std::time::Instant);

impl Clock for Epoch {
    fn now(&mut self) -> Instant {
        Instant::ZERO + self.0.elapsed()
    }
}
