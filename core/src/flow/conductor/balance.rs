//! When to carry out a plan.
//!
//! Each period, a plan is made from nothing but the true rates, so one step gives every stage all the copies that it needs. It
//! is carried out once plans have been worth it for several periods in a row: faster by more than the rates' own noise, or as fast
//! with fewer copies. Between the load at which copies go and that at which they come, there is a wide gap.

use core::time::Duration;

use super::Conductor;
use super::plan::Planner;
use crate::Instant;
use crate::flow::{Buffer, each, has};

/// A plan must be so much faster, and then by so many squared standard errors.
const GAIN: f32 = 1.08;
const SIGNIFICANCE: f32 = 9.0;
/// With no load this high, something else sets the pace, and the flow goes as fast as it can.
const SATURATED: f32 = 0.75;
/// No stage gets more copies than bring its load down to this share of what cannot be helped.
const ENOUGH: f32 = 0.55;
/// The periods for which a plan must be faster, or leaner.
const PATIENCE: [u32; 2] = [3, 8];
/// Each plan beyond two within about so many periods doubles the patience.
const PLAN_DECAY: u32 = 24;
/// The periods after which a spare rank is tried again, unless a plan is near.
const RETRIAL: u32 = 40;

#[derive(Default)]
pub(super) struct Balancer {
    pub(super) is_on: bool,
    pub(super) pinned: u32,
    pub(super) plans: u32,
    /// The periods in a row with a faster plan, and with a leaner one.
    streaks: [u32; 2],
    recent_plans: u32,
}

impl<B: Buffer> Conductor<'_, B> {
    fn movable(&self) -> u32 {
        self.flow.set(|node| !node.keeps_state) & !self.balancer.pinned
    }

    /// Nothing else tells an idle flow to give up its copies.
    pub(super) fn review_at(&self) -> Instant {
        let has_extra =
            self.balancer.is_on && each(self.movable()).any(|stage| self.copies[stage] > 1);
        if has_extra { self.last_reading + self.period() } else { Instant::NEVER }
    }

    pub(super) fn review(&mut self, period: Duration) {
        let (movable, last) = (self.movable(), core::mem::take(&mut self.balancer.streaks));
        self.balancer.recent_plans = self.balancer.recent_plans.saturating_sub(1);
        let is_held = self.item_table.wiring.cut != 0 || self.rewiring.is_some();
        let limits = self
            .item_table
            .channels
            .iter()
            .filter_map(|channel| Some(channel.items.rate / channel.limit?.0));
        let (limited, is_on) = (limits.fold(0.0, f32::max), self.balancer.is_on);
        let mut planner = Planner::new(self);
        planner.learn();
        let Some((peak, busiest)) = planner.peak(movable).filter(|_| is_on && !is_held) else {
            return;
        };
        let tight =
            each(movable).filter(|&stage| planner.load(stage) >= SATURATED * peak.max(SATURATED));
        let tight = tight.fold(0, |set, stage| set | 1 << stage);
        let fixed = each(!movable).map(|stage| planner.load(stage)).fold(limited, f32::max);
        let floor = if peak.max(fixed) < SATURATED { 1.0 } else { fixed };
        let copies = planner.copies();

        planner.keep(!movable);
        if planner.cover(movable).is_err() {
            return;
        }
        planner.grow(movable, ENOUGH * floor);
        let (new_peak, next_busiest) = planner.peak(movable).unwrap_or((peak, busiest));
        let variance =
            planner.conductor.variance(busiest) + planner.conductor.variance(next_busiest);
        let gain = peak.max(floor) / new_peak.max(floor) - GAIN;
        let is_faster = gain > 0.0 && gain * gain > SIGNIFICANCE * variance;
        let is_leaner = planner.copies() < copies && new_peak <= ENOUGH * floor;

        let balancer = &mut planner.conductor.balancer;
        balancer.streaks =
            [u32::from(is_faster) * (last[0] + 1), u32::from(is_leaner) * (last[1] + 1)];
        let caution = (balancer.recent_plans / PLAN_DECAY).saturating_sub(1).min(4);
        if balancer
            .streaks
            .iter()
            .zip(PATIENCE)
            .any(|(&streak, patience)| streak >= patience << caution)
        {
            (balancer.streaks, balancer.recent_plans, balancer.plans) =
                ([0; 2], balancer.recent_plans + PLAN_DECAY, balancer.plans + 1);
            planner.carry_out();
        } else {
            self.try_spares(tight, if is_faster { period / 2 } else { period * RETRIAL });
        }
    }

    /// Of the sum of a stage's copies' rates.
    fn variance(&self, stage: usize) -> f32 {
        let copies = self.ranks.iter().filter(|entry| has(entry.placed, stage));
        let count = self.copies[stage].max(1) as f32;
        copies.map(|entry| entry.estimates[stage].variance()).sum::<f32>() / (count * count)
    }

    /// Has each spare rank do a batch of one of the `stages` that it has not done within that `time`.
    fn try_spares(&mut self, stages: u32, time: Duration) {
        for (rank, entry) in self.ranks.iter_mut().enumerate() {
            let is_due = |&stage: &usize| {
                !entry.estimates[stage].is_measured()
                    || self.now.at - entry.estimates[stage].last_at > time
            };
            let is_spare = entry.placed == 0
                && entry.assigned_cost == 0
                && rank != self.flow.conductor.index();
            let due = each(stages).filter(|&stage| is_spare && entry.can_run(stage)).filter(is_due);
            entry.trial = due.min_by_key(|&stage| entry.estimates[stage].last_at);
        }
    }
}
