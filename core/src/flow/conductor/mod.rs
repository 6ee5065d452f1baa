//! The rank that keeps a flow's books. But for its `driver`, it is a state machine: it is told the time, messages and
//! losses, and leaves its orders in each rank's outbox.
//!
//! | file | job |
//! |---|---|
//! | `item_table`, `rank_table` | the items; the ranks and their trips |
//! | `dispatch`, `returns` | starting trips; taking their results, or giving them up |
//! | `pressure`, `pieces` | how many new items may be made; a flat map's long items and its end |
//! | `estimate`, `plan`, `balance` | measuring; where stages should run; when to move them |
//! | `changes`, `names`, `status` | what users ask |
//! | `proofs` | every state of some small flows |

mod balance;
mod changes;
mod dispatch;
mod driver;
mod estimate;
mod item_table;
mod names;
mod pieces;
mod plan;
mod pressure;
#[cfg(test)]
mod proofs;
mod rank_table;
mod returns;
mod status;

use core::time::Duration;

use self::balance::Balancer;
use self::changes::Rewiring;
pub(super) use self::driver::conduct;
use self::estimate::{CostEstimate, Meter};
pub use self::item_table::ItemEntry;
use self::item_table::ItemTable;
use self::pieces::Reading;
use self::plan::Planner;
pub use self::rank_table::RankEntry;
use self::rank_table::{RankState, Stamp};
use super::graph::{Kind, Placement};
use super::problem::Fault;
use super::wiring::{HELD, Wiring};
use super::{Buffer, Flow, MOST, Problem, each};
use crate::Instant;

/// How often rates are read and plans made, unless items take so long that a period would see only a few.
const PERIOD: Duration = Duration::from_millis(250);
const ITEMS_IN_A_PERIOD: f32 = 4.0;
/// The periods that a rate looks back.
const RATE_MEMORY: f32 = 3.0;

/// The conductor's memory. On any other rank both may be empty.
pub struct Tables<'a, B> {
    /// One for each rank of the communicator.
    pub ranks: &'a mut [RankEntry<B>],
    /// One for each item that can be in the flow at once. Sources, flat maps, joins and forks share them equally, in powers of two.
    pub items: &'a mut [ItemEntry<B>],
}

struct Conductor<'a, B> {
    flow: &'a Flow,
    item_table: ItemTable<'a, B>,
    ranks: &'a mut [RankEntry<B>],
    now: Stamp,
    /// Every rank has said what it can do, and each stage has a copy.
    has_started: bool,
    sources: u32,
    flat_maps: u32,
    joins: u32,
    /// The stages that come to an end of their own: sources, and flat maps with state.
    finite: u32,
    /// Those that have no more, and the flat maps whose end has been called.
    ended: u32,
    closed: u32,
    readings: [Reading; MOST],
    /// The stages after which only longer queues can bring a join what it waits for.
    starved: u32,
    trips: u32,
    /// The channels that had no room at the last step.
    refusing: u32,
    /// The stages with a copy that takes one item at a time.
    unbatched: u32,
    copies: [u32; MOST],
    /// The items that each source or flat map has been asked for.
    promised: [u32; MOST],
    served: [Meter; MOST],
    /// Of all of a stage's copies together.
    typical: [CostEstimate; MOST],
    started: Instant,
    last_reading: Instant,
    balancer: Balancer,
    rewiring: Option<Rewiring>,
}

impl<'a, B: Buffer> Conductor<'a, B> {
    fn new(flow: &'a Flow, Tables { ranks, items }: Tables<'a, B>) -> Result<Self, Fault> {
        let mut balancer = Balancer::default();
        balancer.is_on = flow.balances;
        Ok(Self {
            flow,
            item_table: ItemTable::new(Wiring::new(flow)?, items)?,
            ranks,
            now: Stamp::default(),
            has_started: false,
            sources: flow.set(|node| node.kind == Kind::Source),
            flat_maps: flow.set(|node| node.kind == Kind::FlatMap),
            joins: flow.set(|node| node.kind == Kind::Join),
            finite: flow
                .set(|node| node.keeps_state && matches!(node.kind, Kind::Source | Kind::FlatMap)),
            ended: 0,
            closed: 0,
            readings: [Reading::default(); _],
            starved: 0,
            trips: 0,
            refusing: 0,
            unbatched: 0,
            copies: [0; _],
            promised: [0; _],
            served: [Meter::default(); _],
            typical: [CostEstimate::default(); _],
            started: Instant::ZERO,
            last_reading: Instant::ZERO,
            balancer,
            rewiring: None,
        })
    }

    fn set_time(&mut self, now: Stamp) {
        let passed = (now.at - core::mem::replace(&mut self.now, now).at).as_nanos() as u64;
        for channel in each(self.item_table.wiring.live) {
            if super::has(self.refusing, channel) || self.item_table.queues[HELD + channel].len > 0
            {
                self.item_table.channels[channel].blocked.total += passed;
            }
        }
    }

    /// Does all that can be done now. Returns whether the flow has ended.
    fn step(&mut self) -> Result<bool, Fault> {
        if !self.has_started {
            if self.ranks.iter().any(|entry| entry.standing == RankState::Awaited) {
                return Ok(false);
            }
            self.start_stages()?;
        }
        self.keep_time();
        self.refusing = 0;
        self.advance()?;
        self.dispatch()?;
        self.feed_joins()?;
        Ok(self.ended == self.finite && self.trips == 0 && self.item_table.is_empty())
    }

    fn keep_time(&mut self) {
        let period = self.period();
        if self.now.at >= self.last_reading + period {
            self.read_meters(period);
            self.review(period);
        }
    }

    fn poll_at(&self) -> Instant {
        let rewiring = self.rewiring.map_or(Instant::NEVER, |rewiring| rewiring.deadline);
        self.item_table.poll_at().min(self.review_at()).min(rewiring)
    }

    fn period(&self) -> Duration {
        let stages = each(self.flow.set(|node| !node.keeps_state));
        let longest = stages
            .map(|stage| self.typical[stage].cost() / self.copies[stage].max(1) as f32)
            .fold(0.0, f32::max);
        PERIOD.max(Duration::from_millis((1e3 * ITEMS_IN_A_PERIOD * longest) as u64))
    }

    fn read_meters(&mut self, period: Duration) {
        let seconds =
            (self.now.at - core::mem::replace(&mut self.last_reading, self.now.at)).as_secs_f32();
        let memory = (seconds + RATE_MEMORY * period.as_secs_f32())
            .min((self.now.at - self.started).as_secs_f32());
        // After a long silence the old rate is as good as nothing.
        let weight =
            if seconds > 4.0 * RATE_MEMORY * period.as_secs_f32() { 1.0 } else { seconds / memory };
        let channels = self
            .item_table
            .channels
            .iter_mut()
            .flat_map(|it| [&mut it.items, &mut it.bytes, &mut it.blocked]);
        channels.chain(&mut self.served).for_each(|meter| meter.read(seconds, weight));
    }

    fn start_stages(&mut self) -> Result<(), Fault> {
        for (stage, node) in self.flow.stages.iter().enumerate() {
            let mut able = [self.flow.conductor.index()].into_iter().chain(0..self.ranks.len());
            let home = able
                .find(|&rank| self.ranks[rank].can_run(stage))
                .ok_or(Problem::NoRank.of(stage))?;
            let ranks = match (node.placement, node.keeps_state) {
                (Placement::On(rank), _) => match self.ranks.get(rank.index()) {
                    Some(entry) if entry.can_run(stage) => rank.index()..rank.index() + 1,
                    Some(entry) if entry.standing == RankState::Lost && !node.keeps_state => 0..0,
                    _ => return Err(Problem::Unable.of(stage).at(rank.index())),
                },
                (_, true) => home..home + 1,
                (Placement::Everywhere, _) => 0..self.ranks.len(),
                (Placement::Anywhere, _) => 0..0,
            };
            for entry in self.ranks[ranks].iter_mut().filter(|entry| entry.can_run(stage)) {
                entry.placed |= 1 << stage;
            }
        }
        (self.has_started, self.started, self.last_reading) = (true, self.now.at, self.now.at);
        self.cover()
    }

    /// Finds a rank for each stage that has none.
    fn cover(&mut self) -> Result<(), Fault> {
        let stages = self.flow.set(|node| !node.keeps_state);
        let mut planner = Planner::new(self);
        planner.cover(stages)?;
        planner.carry_out();
        Ok(())
    }

    fn count_copies(&mut self) {
        (self.copies, self.unbatched) = ([0; _], 0);
        for entry in self.ranks.iter() {
            each(entry.placed).for_each(|stage| self.copies[stage] += 1);
            self.unbatched |= if entry.has_large_buffers { 0 } else { entry.placed };
        }
    }
}
