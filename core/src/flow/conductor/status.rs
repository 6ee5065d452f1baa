//! Writing a report, and telling a slow stage from a slow link.

use super::Conductor;
use super::plan::Planner;
use crate::Rank;
use crate::flow::buffer::encode;
use crate::flow::report::Row;
use crate::flow::wiring::HELD;
use crate::flow::{Buffer, ChannelReport, CopyReport, MOST, Problem, StageReport, each, has};

/// With no load this high, nothing in the graph is to blame.
const NOTABLE: f32 = 0.5;

#[derive(PartialEq)]
enum Bottleneck {
    Stage(usize),
    Channel(usize),
}

impl<B: Buffer> Conductor<'_, B> {
    fn bottleneck(&self, loads: &[f32; MOST]) -> Option<Bottleneck> {
        let (item_table, wiring) = (&self.item_table, &self.item_table.wiring);
        let held = each(wiring.live).filter(|&channel| item_table.queues[HELD + channel].len > 0);
        if let Some(channel) = held.max_by_key(|&channel| {
            (has(wiring.cut, channel), item_table.channels[channel].blocked.rate as u64)
        }) {
            return Some(Bottleneck::Channel(channel));
        }
        let stage = (0..MOST)
            .max_by(|&a, &b| loads[a].total_cmp(&loads[b]))
            .filter(|&stage| loads[stage] >= NOTABLE)?;
        // Over its copies, how much more time goes to links than to work.
        let estimates = self
            .ranks
            .iter()
            .filter(|entry| has(entry.placed, stage))
            .map(|entry| &entry.estimates[stage]);
        let excess: f32 = estimates
            .filter(|it| it.is_measured())
            .map(|it| (it.link() - it.service()) / it.cost())
            .sum();
        let fullest = each(wiring.inputs(stage) | wiring.outputs(stage))
            .max_by_key(|&at| item_table.channels[at].bytes.rate as u64);
        Some(fullest.filter(|_| excess > 0.0).map_or(Bottleneck::Stage(stage), Bottleneck::Channel))
    }

    pub(super) fn report(&mut self, to: &mut B) -> Result<(), Problem> {
        self.keep_time();
        let planner = Planner::new(self);
        let loads = core::array::from_fn(|stage| planner.load(stage));
        let (bottleneck, wiring, backlogs) =
            (self.bottleneck(&loads), &self.item_table.wiring, self.item_table.backlogs());
        encode(to, &Row::Balancing { is_on: self.balancer.is_on, plans: self.balancer.plans })?;
        for (stage, node) in self.flow.stages.iter().enumerate() {
            let report = StageReport {
                name: node.name,
                keeps_state: node.keeps_state,
                is_pinned: has(self.balancer.pinned, stage),
                items: self.served[stage].total - self.typical[stage].pieces,
                rate: self.served[stage].rate,
                load: loads[stage],
                is_bottleneck: bottleneck == Some(Bottleneck::Stage(stage)),
            };
            encode(to, &Row::Stage(report))?;
            for (entry, rank) in
                self.ranks.iter().zip(0..).filter(|(entry, _)| has(entry.placed, stage))
            {
                let estimate = &entry.estimates[stage];
                let report = CopyReport {
                    stage: node.name,
                    rank: Rank(rank),
                    items: estimate.total - estimate.pieces,
                    service_rate: estimate.is_measured().then(|| 1.0 / estimate.service()),
                    link_seconds: estimate.link(),
                };
                encode(to, &Row::Copy(report))?;
            }
        }
        each(wiring.live).try_for_each(|at| {
            let channel = &self.item_table.channels[at];
            let report = ChannelReport {
                from: self.flow.stages[wiring.from(at)].name,
                to: self.flow.stages[wiring.to(at)].name,
                is_connected: !has(wiring.cut, at),
                limit: channel.limit.map(|limit| limit.0),
                items: channel.items.total,
                direct_items: channel.direct,
                rate: channel.items.rate,
                byte_rate: channel.bytes.rate,
                backlog: backlogs[at],
                blocked_seconds: channel.blocked.total as f32 / 1e9,
                blocked: channel.blocked.rate / 1e9,
                is_bottleneck: bottleneck == Some(Bottleneck::Channel(at)),
            };
            encode(to, &Row::Channel(report))
        })
    }
}
