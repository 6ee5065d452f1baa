//! Which stages each rank should run.
//!
//! A stage's *load* is its rate over what its copies could do, and a rank's the sum of its stages'. The flow can speed up
//! until some load is 1, so a plan is as good as its highest load is low. A rank that a stage has never run on is taken to
//! need the stage's usual *work*, times the rank's *pace*.

use core::time::Duration;

use super::Conductor;
use super::dispatch::UNKNOWN;
use super::estimate::CostEstimate;
use super::rank_table::RankEntry;
use crate::flow::problem::Fault;
use crate::flow::{Buffer, MOST, Problem, each, has};

/// What a rank's cost counts for if it has the stage already, if it has another, and if all its traffic would cross hosts.
const STAYING: f32 = 0.8;
const TAKEN: f32 = 1.05;
const REMOTE_PENALTY: f32 = 1.15;
/// A rank that is so much slower than a stage's others would only hold up its results.
const USELESS: f32 = 20.0;
/// Shorter work says nothing of a rank.
const TELLING: f32 = 20e-6;
/// With this much noise, one trial counts for half.
const HALF_TRUSTED: f32 = 0.02;
/// For how long a rank's link counts as it was last measured.
const LINK_MEMORY: Duration = Duration::from_secs(60);

pub(super) struct Planner<'c, 'a, B> {
    pub(super) conductor: &'c mut Conductor<'a, B>,
    period: Duration,
    /// For each stage: seconds for an item, in its code and on links.
    work: [f32; MOST],
    link: [f32; MOST],
    /// The items a second that its planned copies could do.
    capacity: [f32; MOST],
}

impl<'c, 'a, B: Buffer> Planner<'c, 'a, B> {
    /// The plan starts as what is placed.
    pub(super) fn new(conductor: &'c mut Conductor<'a, B>) -> Self {
        let mut this = Self {
            period: conductor.period(),
            conductor,
            work: [UNKNOWN; _],
            link: [0.0; _],
            capacity: [0.0; _],
        };
        for stage in 0..this.conductor.flow.stages.len() {
            let mean = |of: &dyn Fn(&CostEstimate, f32) -> f32| {
                let ranks = this.conductor.ranks.iter();
                let copies = ranks.filter(|entry| this.is_current(entry, stage));
                let (sum, count) = copies.fold((0.0, 0.0), |(sum, count), entry| {
                    (sum + of(&entry.estimates[stage], entry.pace.unwrap_or(1.0)), count + 1.0)
                });
                (count > 0.0).then_some(sum / count)
            };
            let typical = &this.conductor.typical[stage];
            let fallback = if typical.is_measured() { typical.service() } else { UNKNOWN };
            // With a mean of ratios, the paces that are learnt from this would drift whenever a cost changes.
            // And a new copy takes its pace from the old ones, whose own it must not shift.
            let weight = |estimate: &CostEstimate| estimate.total as f32;
            let work = mean(&|estimate, _| weight(estimate) * estimate.service())
                .zip(mean(&|estimate, pace| weight(estimate) * pace));
            let (work, link) =
                (work.map(|(service, pace)| service / pace), mean(&|estimate, _| estimate.link()));
            (this.work[stage], this.link[stage]) = (work.unwrap_or(fallback), link.unwrap_or(0.0));
        }
        this.keep(u32::MAX);
        this
    }

    /// Whether it is a copy that has had items lately. One that has not may have missed a change in their cost.
    fn is_current(&self, entry: &RankEntry<B>, stage: usize) -> bool {
        let (estimate, latest) = (&entry.estimates[stage], self.conductor.typical[stage].last_at);
        let lately = self.period.as_secs_f32().max(2.0 * estimate.cost());
        has(entry.placed, stage)
            && estimate.is_measured()
            && (latest - estimate.last_at).as_secs_f32() <= lately
    }

    /// Learns the paces, from what has been measured in the last period.
    pub(super) fn learn(&mut self) {
        let Conductor { ranks, typical, now, .. } = &mut *self.conductor;
        for entry in ranks.iter_mut() {
            let is_fresh = |&(_, estimate): &(usize, &CostEstimate)| {
                estimate.is_measured() && now.at - estimate.last_at <= self.period
            };
            let fresh = entry
                .estimates
                .iter()
                .enumerate()
                .filter(is_fresh)
                .filter(|&(stage, _)| self.work[stage] > TELLING);
            if let Some((stage, estimate)) = fresh.max_by_key(|(_, estimate)| estimate.last_at) {
                let variance = if has(entry.placed, stage) {
                    estimate.variance()
                } else {
                    typical[stage].noise()
                } / HALF_TRUSTED;
                let pace = (estimate.service() / self.work[stage]
                    + variance * entry.pace.unwrap_or(1.0))
                    / (1.0 + variance);
                entry.pace = Some(pace.clamp(1e-4, 1e4));
            }
        }
    }

    /// Starts the plan again, from the copies that those `stages` have.
    pub(super) fn keep(&mut self, stages: u32) {
        self.capacity = [0.0; _];
        for rank in 0..self.conductor.ranks.len() {
            self.conductor.ranks[rank].planned = 0;
            each(self.conductor.ranks[rank].placed & stages)
                .for_each(|stage| self.add(stage, rank));
        }
    }

    /// Finds which stages are on each rank's host.
    fn look_around(&mut self) {
        let ranks = &mut *self.conductor.ranks;
        for rank in 0..ranks.len() {
            let host = ranks[rank].host;
            ranks[rank].near = match ranks[..rank].iter().rfind(|other| other.host == host) {
                Some(other) => other.near,
                None => ranks[rank..]
                    .iter()
                    .filter(|other| other.host == host)
                    .fold(0, |set, it| set | it.placed),
            };
        }
    }

    fn add(&mut self, stage: usize, rank: usize) {
        self.capacity[stage] += 1.0 / self.cost(&self.conductor.ranks[rank], stage);
        self.conductor.ranks[rank].planned |= 1 << stage;
    }

    pub(super) fn cost(&self, entry: &RankEntry<B>, stage: usize) -> f32 {
        let (estimate, usual) = (&entry.estimates[stage], self.link[stage]);
        if self.is_current(entry, stage) {
            return estimate.cost();
        }
        // One batch alone shows the link's delay too, which many would hide.
        let is_known =
            estimate.is_measured() && self.conductor.now.at - estimate.last_at < LINK_MEMORY;
        self.work[stage] * entry.pace.unwrap_or(1.0)
            + if is_known { estimate.link().min(2.0 * usual) } else { usual }
    }

    /// Never quite nothing, so that idle stages are spread out too.
    fn demand(&self, stage: usize) -> f32 {
        self.conductor.served[stage].rate.max(1e-3)
    }

    pub(super) fn load(&self, stage: usize) -> f32 {
        if self.capacity[stage] > 0.0 { self.demand(stage) / self.capacity[stage] } else { 0.0 }
    }

    fn load_of(&self, entry: &RankEntry<B>) -> f32 {
        each(entry.planned).map(|stage| self.load(stage)).sum()
    }

    /// The highest load of a rank that has any of `stages`, and the one of those that adds most to it.
    pub(super) fn peak(&self, stages: u32) -> Option<(f32, usize)> {
        let ranks = self.conductor.ranks.iter().filter(|entry| entry.planned & stages != 0);
        let (load, entry) =
            ranks.map(|entry| (self.load_of(entry), entry)).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((
            load,
            each(entry.planned & stages).max_by(|&a, &b| self.load(a).total_cmp(&self.load(b)))?,
        ))
    }

    /// The share of the stage's bytes that would cross between hosts, with a copy there.
    fn remote_share(&self, entry: &RankEntry<B>, stage: usize) -> f32 {
        let Conductor { item_table, ranks, flow, .. } = &*self.conductor;
        let (wiring, is_home) =
            (&item_table.wiring, entry.host == ranks[flow.conductor.index()].host);
        let (mut all, mut remote_share) = (0.0, 0.0);
        for channel in each(wiring.inputs(stage) | wiring.outputs(stage)) {
            let other = wiring.from(channel) + wiring.to(channel) - stage;
            let is_near =
                if has(wiring.direct, channel) { has(entry.near, other) } else { is_home };
            let bytes = item_table.channels[channel].bytes.rate + 1.0;
            (all, remote_share) = (all + bytes, remote_share + if is_near { 0.0 } else { bytes });
        }
        remote_share / all.max(1.0)
    }

    /// The rank on which a copy would end up with the least load. The conductor has enough to do.
    fn best(&self, stage: usize, is_fit: impl Fn(&RankEntry<B>) -> bool) -> Option<usize> {
        let Conductor { ranks, flow, .. } = &*self.conductor;
        let score = |rank: usize| {
            let entry = &ranks[rank];
            let bias = match entry.placed {
                0 => 1.0,
                placed if has(placed, stage) => STAYING,
                _ => TAKEN,
            };
            let load = self.load_of(entry) + self.demand(stage) * self.cost(entry, stage);
            load * bias * (1.0 + (REMOTE_PENALTY - 1.0) * self.remote_share(entry, stage))
        };
        let fit =
            (0..ranks.len()).filter(|&rank| ranks[rank].can_run(stage) && is_fit(&ranks[rank]));
        let scored = fit.map(|rank| (rank == flow.conductor.index(), score(rank), rank));
        scored.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|best| best.2)
    }

    fn spare(&self, stage: usize) -> Option<usize> {
        let limit = USELESS
            * self
                .conductor
                .ranks
                .iter()
                .filter(|entry| has(entry.planned, stage))
                .fold(0.0, |most: f32, entry| most.max(self.cost(entry, stage)));
        let best = self.best(stage, |entry| entry.planned == 0 && self.cost(entry, stage) <= limit);
        best.filter(|&rank| rank != self.conductor.flow.conductor.index())
    }

    pub(super) fn best_spare(&mut self, stage: usize) -> Option<usize> {
        self.look_around();
        self.spare(stage)
    }

    /// Gives a copy to each of `stages` that has none, the heaviest first.
    pub(super) fn cover(&mut self, stages: u32) -> Result<(), Fault> {
        self.look_around();
        let weight =
            |this: &Self, stage: usize| this.demand(stage) * (this.work[stage] + this.link[stage]);
        while let Some(stage) = each(stages)
            .filter(|&stage| self.capacity[stage] == 0.0)
            .min_by(|&a, &b| weight(self, b).total_cmp(&weight(self, a)))
        {
            self.add(stage, self.best(stage, |_| true).ok_or(Problem::NoRank.of(stage))?);
        }
        Ok(())
    }

    /// Gives spare ranks to whichever of `stages` has the highest load, until that is `enough`.
    pub(super) fn grow(&mut self, stages: u32, enough: f32) {
        while let Some((_, stage)) = self.peak(stages).filter(|&(load, _)| load > enough)
            && let Some(rank) = self.spare(stage)
        {
            self.add(stage, rank);
        }
    }

    pub(super) fn copies(&self) -> u32 {
        self.conductor.ranks.iter().map(|entry| entry.planned.count_ones()).sum()
    }

    pub(super) fn carry_out(self) {
        self.conductor.ranks.iter_mut().for_each(|entry| entry.place(entry.planned));
        self.conductor.count_copies();
    }
}
