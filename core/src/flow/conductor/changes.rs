//! The changes that users ask for.
//!
//! A change of copies only affects which trips start next, so it is safe at any moment. A change of channels could
//! bring an item to a gate that has let later ones in. Then no new items are made until such items have gone the old way.
//!
//! No gate keeps the order between what a flat map or a join has numbered anew and anything else. So if there is one on
//! the old way or the new, the old must be empty as far as where they meet.

use core::time::Duration;

use super::plan::Planner;
use super::{Conductor, names};
use crate::flow::problem::Fault;
use crate::flow::wiring::Edit;
use crate::flow::{Buffer, Change, Problem, each, has};
use crate::{Instant, Rank};

const PATIENCE: Duration = Duration::from_secs(10);

/// A change of channels that has yet to be made.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Rewiring {
    edit: Edit,
    pub(super) deadline: Instant,
    /// The flat maps and joins that must give all that they have first, and so are not held back.
    pub(super) draining: u32,
    /// The stages of a way that must be empty first.
    old_way: u32,
}

impl<B: Buffer> Conductor<'_, B> {
    /// If it leaves a `rewiring`, [`rewire`](Self::rewire) has the outcome.
    pub(super) fn change(&mut self, change: Change<'_>) -> Result<(), Fault> {
        let wiring = &self.item_table.wiring;
        let edit = match change {
            Change::Disconnect { from, to } => Edit::Cut(names::channel(wiring, from, to)?),
            Change::Remove { from, to } => Edit::Remove(names::channel(wiring, from, to)?),
            Change::Redirect { from, to, instead } => {
                names::redirect(wiring, names::channel(wiring, from, to)?, instead)?
            }
            Change::Connect { from, to } => names::connect(wiring, from, to)?,
            Change::Limit { from, to, rate } => {
                let channel = names::channel(wiring, from, to)?;
                if rate.is_some_and(|rate| !rate.is_normal() || rate < 0.0) {
                    return Err(Problem::BadLimit.into());
                }
                self.item_table.channels[channel].limit = rate.map(|rate| (rate, self.now.at));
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
        let (renumbering, old_way) = match edit {
            Edit::Lead(channel, edge) => {
                let old = wiring.to(channel);
                (wiring.renumbering(old, edge.to.into()), wiring.downstream[old])
            }
            _ => (0, 0),
        };
        self.rewiring = Some(Rewiring {
            edit,
            deadline: self.now.at + PATIENCE,
            draining: renumbering & old_way,
            old_way: if renumbering == 0 { 0 } else { old_way },
        });
        Ok(())
    }

    /// `None` unless a rewiring has just been made or refused.
    pub(super) fn rewire(&mut self) -> Option<Result<(), Fault>> {
        let rewiring = self.rewiring?;
        let outcome = match self.try_edit(rewiring) {
            Ok(true) => Ok(()),
            Ok(false) if self.now.at < rewiring.deadline => return None,
            Ok(false) => Err(Problem::Busy.into()),
            Err(refusal) => Err(refusal),
        };
        self.rewiring = None;
        Some(outcome)
    }

    /// Returns whether it is made.
    fn try_edit(&mut self, rewiring: Rewiring) -> Result<bool, Fault> {
        let Rewiring { edit, draining, old_way, .. } = rewiring;
        let wiring = self.item_table.wiring.edited(edit)?;
        let newly_fed = match edit {
            Edit::Lead(channel, edge) if edge == self.item_table.wiring.edges[channel] => 0,
            Edit::Lead(_, edge) | Edit::Add(edge) => wiring.downstream[usize::from(edge.to)],
            Edit::Cut(_) | Edit::Remove(_) => 0,
        };
        if let Some(stage) = each(newly_fed & self.closed).next() {
            return Err(Problem::HasEnded.of(stage));
        }
        let is_clear = old_way == 0 || self.item_table.is_clear(old_way, draining);
        Ok(is_clear && self.item_table.rewire(wiring, &self.promised)?)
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
