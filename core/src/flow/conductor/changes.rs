//! The changes that users ask for.
//!
//! A change of copies only affects which trips start next, so it is safe at any moment. A change of channels could
//! bring an item to a gate that has let later ones in. Then the sources pause until such items have gone the old way.

use core::time::Duration;

use super::Conductor;
use super::plan::Planner;
use crate::flow::problem::Fault;
use crate::flow::{Buffer, Change, Problem, each, has};
use crate::{Instant, Rank};

const PATIENCE: Duration = Duration::from_secs(10);

/// A channel that is to lead to a stage, or to be cut.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Rewiring {
    channel: usize,
    to: Option<usize>,
    pub(super) deadline: Instant,
}

impl<B: Buffer> Conductor<'_, B> {
    /// If it leaves a `rewiring`, [`rewire`](Self::rewire) has the outcome.
    pub(super) fn change(&mut self, change: Change<'_>) -> Result<(), Fault> {
        let (channel, to) = match change {
            Change::Disconnect { from, to } => (self.channel(from, to)?, None),
            Change::Redirect { from, to, instead } => {
                (self.channel(from, to)?, Some(self.flow.find(instead)?))
            }
            Change::Connect { from, to } => {
                (self.loose_channel(from, to)?, Some(self.flow.find(to)?))
            }
            Change::Limit { from, to, rate } => {
                let channel = self.channel(from, to)?;
                if rate.is_some_and(|rate| !rate.is_normal() || rate < 0.0) {
                    return Err(Problem::BadLimit.into());
                }
                self.ledger.channels[channel].limit = rate.map(|rate| (rate, self.now.at));
                return Ok(());
            }
            Change::Replicate { stage, rank } => return self.rearrange(stage, None, Some(rank)),
            Change::Move { stage, from, to } => return self.rearrange(stage, Some(from), Some(to)),
            Change::Retire { stage, rank } => return self.rearrange(stage, Some(rank), None),
            Change::Balance(is_on) => {
                (self.balancer.is_on, self.balancer.pinned) = (is_on, 0);
                self.ranks.iter_mut().for_each(|entry| entry.trial = None);
                return Ok(());
            }
        };
        self.rewiring = Some(Rewiring { channel, to, deadline: self.now.at + PATIENCE });
        Ok(())
    }

    /// `None` unless a rewiring has just been made or refused.
    pub(super) fn rewire(&mut self) -> Option<Result<(), Fault>> {
        let Rewiring { channel, to, deadline } = self.rewiring?;
        let outcome = match self.ledger.wiring.changed(channel, to) {
            Ok(wiring) if !self.ledger.would_reorder(&wiring) => Ok(wiring),
            Ok(_) if self.now.at < deadline => return None,
            Ok(_) => Err(Problem::Busy.into()),
            refusal => refusal,
        };
        self.rewiring = None;
        Some(outcome.map(|wiring| self.ledger.wiring = wiring))
    }

    fn channel(&self, from: &str, to: &str) -> Result<usize, Fault> {
        let (wiring, from, to) = (&self.ledger.wiring, self.flow.find(from)?, self.flow.find(to)?);
        each(wiring.outputs(from) & wiring.inputs(to)).next().ok_or(Problem::NoSuchChannel.of(from))
    }

    /// The one that has led to `to`; or else the only one that is cut, or the only such that fits.
    fn loose_channel(&self, from: &str, to: &str) -> Result<usize, Fault> {
        self.channel(from, to).or_else(|_| {
            let (wiring, from, to) =
                (&self.ledger.wiring, self.flow.find(from)?, self.flow.find(to)?);
            let cut = wiring.outputs(from) & wiring.cut;
            let mut meant =
                each(cut).filter(|&channel| cut.count_ones() == 1 || wiring.fits(channel, to));
            meant.next().filter(|_| meant.next().is_none()).ok_or(Problem::NoneToConnect.of(from))
        })
    }

    /// Takes a copy `from` one rank, and puts one on another. Either may be left out, and either rank left to us.
    fn rearrange(
        &mut self,
        stage: &str,
        from: Option<Option<Rank>>,
        to: Option<Option<Rank>>,
    ) -> Result<(), Fault> {
        let stage = self.flow.find(stage)?;
        if self.flow.stages[stage].keeps_state {
            return Err(Problem::KeepsState.of(stage));
        }
        let mut planner = Planner::new(self);
        let (spare, ranks) = (planner.best_spare(stage), &*planner.conductor.ranks);
        let copies = (0..ranks.len()).filter(|&rank| has(ranks[rank].placed, stage));
        let slowest = copies.max_by(|&a, &b| {
            planner.cost(&ranks[a], stage).total_cmp(&planner.cost(&ranks[b], stage))
        });
        let chosen = |rank: Option<Rank>, ours: Option<usize>| {
            rank.map(Rank::index).or(ours).ok_or(Problem::NoSpare.of(stage))
        };
        let (from, to) = (
            from.map(|rank| chosen(rank, slowest)).transpose()?,
            to.map(|rank| chosen(rank, spare)).transpose()?,
        );
        let refusal = match (from, to) {
            (Some(rank), _) if !self.is_placed(stage, rank) => Some((Problem::NoSuchCopy, rank)),
            (Some(rank), None) if self.copies[stage] == 1 => Some((Problem::LastCopy, rank)),
            (_, Some(rank)) if self.is_placed(stage, rank) => Some((Problem::HasCopy, rank)),
            (_, Some(rank)) if !self.ranks.get(rank).is_some_and(|entry| entry.can_run(stage)) => {
                Some((Problem::Unable, rank))
            }
            _ => None,
        };
        if let Some((problem, rank)) = refusal {
            return Err(problem.of(stage).at(rank));
        }
        for rank in from.into_iter().chain(to) {
            let entry = &mut self.ranks[rank];
            entry.place(entry.placed ^ 1 << stage);
        }
        self.balancer.pinned |= 1 << stage;
        self.count_copies();
        Ok(())
    }
}
