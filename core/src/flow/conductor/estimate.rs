//! Rates, and how long a stage takes for an item.

use core::time::Duration;

use crate::Instant;

/// A count, and its rate.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    pub(super) total: u64,
    seen: u64,
    pub(super) rate: f32,
}

impl Meter {
    /// What has been counted since the last reading.
    pub(super) fn recent(&self) -> u64 {
        self.total - self.seen
    }

    /// The `seconds` since the last reading count for the share `weight` of the rate.
    pub(super) fn read(&mut self, seconds: f32, weight: f32) {
        self.rate += weight * (self.recent() as f32 / seconds - self.rate);
        self.seen = self.total;
    }
}

/// It remembers this many seconds of work; and more, if that is what it takes to be within `PRECISION`.
const MEMORY: f32 = 0.2;
const PRECISION: f32 = 0.03;
const MOST_SAMPLES: f32 = 400.0;
/// The batches over which the noise is judged.
const NOISE_SAMPLES: f32 = 128.0;
/// So that nothing is divided by nothing.
const SHORTEST: f32 = 1e-9;

/// What one batch has shown, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) items: u32,
    pub(super) bytes: u32,
    pub(super) busy: f32,
    /// The rank was free and the batch on its way, for longer than the link's least delay.
    pub(super) transit: f32,
}

/// What an item costs a copy of a stage, by sums that fade.
#[derive(Clone, Copy, Default)]
pub(super) struct CostEstimate {
    pub(super) total: u64,
    /// How many of those were not items, but pieces of what a flat map makes.
    pub(super) pieces: u64,
    pub(super) last_at: Instant,
    /// The least time that a batch has spent on links, to come here and to be heard of again.
    pub(super) delay: Option<Duration>,
    samples: f32,
    items: f32,
    bytes: f32,
    busy: f32,
    transit: f32,
    /// The transit of an item that it has handed on. Either end of a link may be the slow one.
    onward: f32,
    /// The last batch's cost of an item, and its relative change from the one before.
    last: f32,
    step: f32,
    /// The mean of how far each such change undoes the one before. That is the variance of noise, and nothing for a step.
    reversal: f32,
}

impl CostEstimate {
    pub(super) fn add(&mut self, Sample { items, bytes, busy, transit }: Sample, now: Instant) {
        let (time, count) = (busy + transit, items as f32);
        if self.is_measured() {
            let scale = self.cost().max((time / count + self.last) / 2.0);
            let step = (time / count - self.last) / scale;
            let reversal = -step * core::mem::replace(&mut self.step, step);
            self.reversal += (reversal - self.reversal) / NOISE_SAMPLES.min(self.total as f32);
        }
        let wanted = (self.noise() / (PRECISION * PRECISION)).clamp(1.0, MOST_SAMPLES);
        // A stage that takes next to no time must forget too.
        let passed = time.max((now - self.last_at).as_secs_f32());
        let keep = 1.0 - (passed / MEMORY).min(1.0 / wanted);
        let sums = [
            &mut self.samples,
            &mut self.items,
            &mut self.bytes,
            &mut self.busy,
            &mut self.transit,
        ];
        for (sum, new) in sums.into_iter().zip([1.0, count, bytes as f32, busy, transit]) {
            *sum = *sum * keep + new;
        }
        (self.total, self.last, self.last_at) = (self.total + u64::from(items), time / count, now);
    }

    pub(super) fn add_onward(&mut self, seconds: f32) {
        self.onward += (seconds - self.onward) / self.samples.max(1.0);
    }

    pub(super) fn is_measured(&self) -> bool {
        self.total > 0
    }

    fn each(&self, sum: f32) -> f32 {
        sum / self.items.max(SHORTEST)
    }

    /// The seconds in the stage's code.
    pub(super) fn service(&self) -> f32 {
        self.each(self.busy).max(SHORTEST)
    }

    pub(super) fn link(&self) -> f32 {
        self.each(self.transit).max(self.onward)
    }

    pub(super) fn cost(&self) -> f32 {
        self.service() + self.link()
    }

    /// Of what it makes.
    pub(super) fn bytes(&self) -> f32 {
        self.each(self.bytes)
    }

    /// The relative variance of a batch.
    pub(super) fn noise(&self) -> f32 {
        self.reversal.max(0.0)
    }

    /// The square of the cost's relative standard error.
    pub(super) fn variance(&self) -> f32 {
        self.noise() / self.samples.max(1.0)
    }
}

/// The proofs stop the clock, so only counts tell their states apart.
#[cfg(test)]
mod counts {
    use core::hash::{Hash, Hasher};

    impl Hash for super::Meter {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.total.hash(state);
        }
    }

    impl Hash for super::CostEstimate {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.total, self.delay).hash(state);
        }
    }
}
