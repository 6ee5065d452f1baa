//! Whether the peer's core is far from this one.
//!
//! Between cores that share a cache, a line changes hands quickly. Between others it is twice as fast
//! to write it past the caches, and let the reader fetch it from main memory. A virtual machine's cores
//! move without notice, so now and then a piece is written each way and timed.

use std::time::{Duration, Instant};

/// A shorter piece goes through the cache, and is not timed.
pub(crate) const LONG: usize = 8 << 10;
/// Of so many long pieces, two are timed.
const CYCLE: u32 = 128;
/// The first cycles are this short.
const EARLY_CYCLE: u32 = 8;
/// The reader pays for main memory too, so that way must be so many times faster.
const MARGIN: f32 = 1.3;

/// The nanoseconds that a byte takes to copy.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace(pub(crate) Option<f32>);

impl Pace {
    pub(crate) fn record(&mut self, len: u64, spent: Duration) {
        let nanos = spent.as_nanos() as f32 / len as f32;
        // An interruption makes a copy slow, but nothing makes one fast by accident.
        self.0 = Some(self.0.map_or(nanos, |old| nanos.min(old * 1.1)));
    }
}

#[derive(Default)]
pub(crate) struct Distance {
    pub(crate) is_far: bool,
    pieces: u64,
    /// Through the cache, and past it.
    paces: [Pace; 2],
}

impl Distance {
    /// Has a long piece of `len` bytes written. `write` is told whether to pass the caches.
    #[inline]
    pub(crate) fn write(&mut self, len: usize, write: impl FnOnce(bool)) {
        let Some(is_past) = self.next_trial() else { return write(self.is_far) };
        let start = Instant::now();
        write(is_past);
        self.record(is_past, len, start.elapsed());
    }

    fn next_trial(&mut self) -> Option<bool> {
        self.pieces += 1;
        let cycle = if self.pieces < (4 * CYCLE).into() { EARLY_CYCLE } else { CYCLE };
        let turn = self.pieces as u32 % cycle;
        (turn < 2).then_some(turn == 1)
    }

    fn record(&mut self, is_past: bool, len: usize, spent: Duration) {
        self.paces[usize::from(is_past)].record(len as u64, spent);
        self.is_far = matches!(self.paces, [Pace(Some(through)), Pace(Some(past))] if past * MARGIN < through);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 pieces pass the caches, if the two ways take so many nanoseconds.
    fn past(distance: &mut Distance, nanos: [u64; 2]) -> usize {
        let mut write = || match distance.next_trial() {
            None => distance.is_far,
            Some(is_past) => {
                distance.record(is_past, LONG, Duration::from_nanos(nanos[usize::from(is_past)]));
                is_past
            }
        };
        (0..10_000).filter(|_| write()).count()
    }

    #[test]
    fn the_caches_are_passed_while_that_is_much_faster() {
        let distance = &mut Distance::default();
        assert!(past(distance, [1300, 550]) > 9800);
        assert!(past(distance, [400, 550]) < 200);
        assert!(past(distance, [600, 550]) < 200);
        assert!(past(distance, [1300, 550]) > 9500);
    }
}
