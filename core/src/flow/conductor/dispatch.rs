//! Starting trips: which items, how many, and through which ranks.
//!
//! A trip starts only if each of its stages has a copy with room, which is all the back-pressure there is between
//! stages. Room is a time: enough work to last until the conductor has heard and answered. So a faster copy takes more.

use core::time::Duration;

use super::Conductor;
use super::item_table::Queue;
use super::rank_table::{DEPTH, Hop, RankEntry, Trip};
use crate::flow::buffer::has_large_buffers;
use crate::flow::graph::Kind;
use crate::flow::message::{BATCH_BYTES, HOPS, Order, Task, TripId, label, write_encoded};
use crate::flow::problem::Fault;
use crate::flow::{Buffer, Problem, has};

/// The seconds that an item is taken to cost until one has been timed, and that a batch should.
pub(super) const UNKNOWN: f32 = 1e-3;
const BATCH_TIME: f32 = 1e-3;
const MOST_ITEMS: u32 = 2048;
/// The nanoseconds of work that any rank may have waiting, for when the conductor is late.
const SLACK: u64 = 2_000_000;
/// The bytes that a flat map may make of one item at once.
const BUNDLE: u32 = 1 << 20;

type Hops = heapless::Vec<Hop, HOPS>;

impl<B: Buffer> Conductor<'_, B> {
    /// Later stages go first, which empties the flow before it fills it.
    pub(super) fn dispatch(&mut self) -> Result<(), Fault> {
        for stage in (0..self.flow.stages.len()).rev() {
            if has(self.flat_maps, stage) {
                self.ask_for_piece(stage).map_err(|problem| problem.of(stage))?;
            }
            while let waiting @ 1.. = self.waiting(stage) {
                let count = self.batch(stage, waiting);
                let Some(hops) = self.route(stage, count, waiting) else { break };
                let task = match has(self.flat_maps, stage) {
                    true => Task::Bundle {
                        room: if self.has_large_buffers(hops[0].rank) { BUNDLE } else { 0 },
                    },
                    false => Task::Each,
                };
                self.start(hops, count, task).map_err(|problem| problem.of(stage))?;
            }
        }
        Ok(())
    }

    fn has_large_buffers(&self, rank: usize) -> bool {
        has_large_buffers::<B>() && self.ranks[rank].has_large_buffers
    }

    fn ask_for_piece(&mut self, stage: usize) -> Result<(), Problem> {
        let Some(task) = self.next_piece(stage) else { return Ok(()) };
        let (room, holder) = (self.room(stage), self.readings[stage].holder);
        let Some((hop, _)) = self.choose(stage, 1, 0, Some(1), holder).filter(|_| room > 0) else {
            return Ok(());
        };
        self.closed |= u32::from(task == Task::End) << stage;
        let most = if self.has_large_buffers(hop.rank) { MOST_ITEMS } else { 1 };
        self.start([hop].into_iter().collect(), room.min(most), task)
    }

    fn is_source(&self, stage: usize) -> bool {
        self.flow.stages[stage].kind == Kind::Source
    }

    /// The items that wait for `stage`, or that a source may make.
    fn waiting(&mut self, stage: usize) -> u32 {
        if self.is_source(stage) {
            return if has(self.ended, stage) { 0 } else { self.room(stage) };
        }
        // A flat map with state may stop at any item, and takes no other until that is done.
        let is_busy = has(self.finite, stage)
            && (self.readings[stage].holder.is_some()
                || self.ranks.iter().any(|entry| entry.assigned[stage] > 0));
        if is_busy || self.is_saturated(stage) { 0 } else { self.item_table.queues[stage].len }
    }

    /// The channel along which a trip may go on from `stage`.
    fn onward(&self, stage: usize) -> Option<usize> {
        let wiring = &self.item_table.wiring;
        let main = wiring.outlets[wiring.outlet(stage, 0)?].main.map(usize::from);
        main.filter(|&channel| has(wiring.direct, channel) && !self.item_table.holds(channel))
    }

    /// It starts at one item, and at most doubles.
    fn batch(&self, first: usize, waiting: u32) -> u32 {
        let next =
            |&stage: &usize| self.onward(stage).map(|channel| self.item_table.wiring.to(channel));
        let fitting = core::iter::successors(Some(first), next).take(HOPS).map(|stage| {
            let typical = &self.typical[stage];
            let time = BATCH_TIME.max(typical.delay.unwrap_or_default().as_secs_f32() / 4.0);
            let most = (time / typical.service()).min(BATCH_BYTES as f32 / typical.bytes()) as u64;
            if has(self.unbatched, stage) || !has_large_buffers::<B>() {
                1
            } else {
                most.min(typical.total)
            }
        });
        let share = waiting.div_ceil(self.copies[first].max(1)).min(MOST_ITEMS);
        fitting.fold(share.into(), u64::min).max(1) as u32
    }

    fn route(&mut self, first: usize, count: u32, waiting: u32) -> Option<Hops> {
        let (mut hops, mut stage, mut via, mut arrival) = (Hops::new(), first, 0, 0);
        let mut entries = self.item_table.wiring.inputs(first);
        while let Some((mut hop, end)) =
            self.choose(stage, count, arrival, hops.is_empty().then_some(waiting), None)
        {
            hop.via = via;
            if !self.join(&mut hops, &mut hop) {
                return Some(hops);
            } else if !hops.is_empty() && self.item_table.queues[stage].len > 0 {
                // Items that came by way of the conductor go first, or trips would keep them waiting for ever.
                break;
            }
            hops.extend([hop]);
            let Some(channel) = self.onward(stage).filter(|_| !hops.is_full()) else {
                return Some(hops);
            };
            (stage, via, arrival, entries) =
                (self.item_table.wiring.to(channel), channel, end, entries | 1 << channel);
        }
        self.refusing |= entries;
        None
    }

    /// Whether the trip can go straight on to `next`, and if so takes the keys for that.
    fn join(&self, hops: &mut Hops, next: &mut Hop) -> bool {
        let Some(from) = hops.last().map(|hop| hop.rank).filter(|&from| from != next.rank) else {
            return true;
        };
        let (sender, receiver) = (&self.ranks[from], &self.ranks[next.rank]);
        let is_apart = |one: &RankEntry<B>| {
            one.broken_link.is_some_and(|rank| rank == from || rank == next.rank)
        };
        let is_new = next.rank != self.flow.conductor.index()
            && hops.iter().all(|hop| hop.rank != next.rank);
        let entry = hops.iter_mut().find(|hop| hop.rank == from).filter(|entry| {
            is_new && sender.takes_key(entry.stage) && receiver.takes_key(next.stage)
        });
        let Some(entry) = entry.filter(|_| !is_apart(sender) && !is_apart(receiver)) else {
            return false;
        };
        (entry.holds_key, next.holds_key) = (true, true);
        true
    }

    /// Of the copies with room, the one that would be done first, and in how many nanoseconds. The items get there in
    /// `arrival`. If the trip starts there, `waiting` is the length of their queue. A piece can only come from its `holder`.
    fn choose(
        &self,
        stage: usize,
        count: u32,
        arrival: u64,
        waiting: Option<u32>,
        holder: Option<u32>,
    ) -> Option<(Hop, u64)> {
        let (typical, is_source) = (&self.typical[stage], self.is_source(stage));
        let is_ending = self.is_ending();
        let (mut best, mut soonest) = (None::<(Hop, u64)>, (u64::MAX, 0));
        for (rank, entry) in self.ranks.iter().enumerate() {
            // The last items wait for the fastest copy, and a trial would be preferred to that.
            let is_trial =
                entry.trial == Some(stage) && (entry.has_large_buffers || count == 1) && !is_ending;
            let is_copy = has(entry.placed, stage) || is_trial;
            if !holder.map_or(is_copy, |holder| holder as usize == rank) {
                continue;
            }
            let estimate = Some(&entry.estimates[stage])
                .filter(|own| own.is_measured() && !is_trial)
                .unwrap_or(typical);
            let cost = (if estimate.is_measured() { estimate.cost() } else { UNKNOWN }
                * count as f32
                * 1e9) as u64;
            let cost = cost.min(u64::MAX >> 24);
            let delay = estimate.delay.unwrap_or(Duration::ZERO).as_nanos() as u64;
            // A source may wait for its item, with the rank's other stages behind it.
            let slack = SLACK + 2 * delay + if is_source { 0 } else { 2 * cost };
            let has_room = entry.assigned[stage] == 0
                || entry.assigned_cost <= arrival + slack
                    && usize::from(entry.assigned[stage]) < HOPS * DEPTH;
            // A rank's stages share its trips, or the one that is served first could keep them all.
            let share = (DEPTH as u32 / entry.placed.count_ones().max(1)).max(1);
            let can_start = u32::from(entry.assigned[stage]) < share && entry.can_start();
            let end = entry.assigned_cost.max(arrival + delay) + cost;
            soonest = soonest.min((end, cost));
            let is_better = best.is_none_or(|(hop, best)| (!is_trial, end) < (!hop.is_trial, best));
            if has_room && (can_start || waiting.is_none()) && is_better {
                let hop = Hop {
                    rank,
                    stage,
                    via: 0,
                    cost,
                    sent: None,
                    is_done: false,
                    is_trial,
                    holds_key: false,
                };
                best = Some((hop, end));
            }
        }
        // The last items wait for a fast copy, if that would be through with all of them sooner.
        let rest = waiting.filter(|_| is_ending).map(|waiting| u64::from(waiting.div_ceil(count)));
        best.filter(|&(_, end)| {
            rest.is_none_or(|rest| {
                end <= soonest.0.saturating_add((rest - 1).saturating_mul(soonest.1))
            })
        })
    }

    fn start(&mut self, mut hops: Hops, mut count: u32, task: Task) -> Result<(), Problem> {
        let (Hop { rank, stage, .. }, last) = (hops[0], hops[hops.len() - 1].stage);
        let (mut load, makes) = (Queue::default(), self.is_source(stage) || task.is_piece());
        let entry = &mut self.ranks[rank];
        if let Task::Begin(_) = task
            && let Some(item) = self.item_table.long_item(stage)
        {
            write_encoded(&mut entry.mail.outbox, item)?;
        }
        while !makes
            && load.len < count
            && entry.mail.outbox.len() < BATCH_BYTES
            && let Some(item) = self.item_table.board(stage, last, &mut load)
        {
            write_encoded(&mut entry.mail.outbox, item)?;
        }
        if makes {
            self.promised[stage] += count;
        } else {
            count = load.len;
        }
        let slot = entry.trips.iter().position(|trip| trip.hops.is_empty()).unwrap_or(0);
        let trip = TripId {
            slot: (rank * DEPTH + slot) as u32,
            serial: entry.trips[slot].serial.wrapping_add(1),
        };
        let route = hops.iter().map(|hop| (hop.rank as u32, hop.stage as u8)).collect();
        label(&mut entry.mail.outbox, &Order { trip, route, hop: 0, wanted: count, task })?;
        for hop in &hops {
            let entry = &mut self.ranks[hop.rank];
            entry.assigned[hop.stage] += 1;
            entry.assigned_cost += hop.cost;
            entry.trial.take_if(|_| hop.is_trial);
            if hop.holds_key {
                entry.key = (hop.stage, entry.key.1 + 1);
            }
        }
        hops[0].sent = Some(self.now);
        self.ranks[rank].trips[slot] = Trip { serial: trip.serial, hops, task, load, count };
        self.trips += 1;
        Ok(())
    }
}
