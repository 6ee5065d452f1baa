//! What comes back from the workers, and what is done when they do not.

use core::time::Duration;

use super::Conductor;
use super::estimate::{CostEstimate, Sample};
use super::item_table::Queue;
use super::rank_table::{DEPTH, Hop, RankState, Stamp};
use crate::flow::graph::Kind;
use crate::flow::message::{DROPPED, Done, LONG, Note, Task, open, payload, records};
use crate::flow::problem::Fault;
use crate::flow::{Buffer, Problem, each, has};

impl<B: Buffer> Conductor<'_, B> {
    pub(super) fn hear(&mut self, from: usize, message: &[u8]) -> Result<(), Fault> {
        let blame = |problem| Fault::from(problem).at(from);
        let ((items, note), entry) = (open(message).map_err(blame)?, &mut self.ranks[from]);
        match (note, entry.standing) {
            (Note::Hello { graph_hash, able, has_large_buffers, host }, RankState::Awaited)
                if graph_hash == self.flow.graph_hash() =>
            {
                (entry.standing, entry.able, entry.has_large_buffers, entry.host) =
                    (RankState::Present, able, has_large_buffers, host);
                Ok(())
            }
            (Note::Done(done), RankState::Present) => self.take(from, done, items).map_err(blame),
            (Note::Parted(rank), RankState::Present) if (rank as usize) < self.ranks.len() => {
                self.part(from, rank as usize);
                Ok(())
            }
            (Note::Failed(fault), _) => Err(fault),
            _ => Err(blame(Problem::OtherFlow)),
        }
    }

    fn take(&mut self, from: usize, done: Done, items: &[u8]) -> Result<(), Problem> {
        let (owner, slot, at) = (
            done.trip.slot as usize / DEPTH,
            done.trip.slot as usize % DEPTH,
            usize::from(done.hop),
        );
        let free_since = core::mem::replace(&mut self.ranks[from].last_heard, self.now);
        let trip = &mut self.ranks.get_mut(owner).ok_or(Problem::OtherFlow)?.trips[slot];
        if trip.serial != done.trip.serial || trip.hops.is_empty() {
            // It was given up, and its items have set out again.
            return Ok(());
        }
        let hop = *trip
            .hops
            .get(at)
            .filter(|hop| hop.rank == from && !hop.is_done)
            .ok_or(Problem::OtherFlow)?;
        let (node, first) = (&self.flow.stages[hop.stage], trip.hops[0].stage);
        let (task, makes) = (trip.task, node.kind == Kind::Source || trip.task.is_piece());
        let fewest = match task {
            _ if makes => 0,
            Task::Each if node.keeps_state => trip.count,
            _ => 1,
        };
        if !(fewest..=trip.count).contains(&done.count) {
            return Err(Problem::OtherFlow);
        }
        trip.hops[at].is_done = true;
        let previous = at.checked_sub(1).map(|at| trip.hops[at]);
        let next = trip.hops.get_mut(at + 1).map(|next| {
            next.sent = Some(self.now);
            *next
        });
        let (mut load, count, is_over) =
            (trip.load, trip.count, trip.hops.iter().all(|hop| hop.is_done));
        if let Some(next) = next {
            let channel = &mut self.item_table.channels[next.via];
            channel.items.total += u64::from(done.count);
            channel.direct += u64::from(done.count);
            channel.bytes.total += payload(done.count, done.bytes);
            self.item_table.pass_directly(load, next.via);
        } else {
            trip.load = Default::default();
            self.take_records(hop, task, done.count, items, (!makes).then_some(&mut load))?;
            self.item_table.send_back(load, first);
        }
        if makes {
            self.promised[hop.stage] -= count;
            match task.is_piece() {
                true => self.take_piece(hop.stage, from, done.has_ended),
                false => self.ended |= u32::from(done.has_ended) << hop.stage,
            }
        }
        self.unassign(hop);
        if done.count > 0 {
            // A piece counts as one item's work.
            let count = if task.is_piece() { 1 } else { done.count };
            self.measure(hop, &Done { count, ..done }, free_since, previous, next.is_none());
            self.ranks[from].estimates[hop.stage].pieces += u64::from(task.is_piece());
            self.typical[hop.stage].pieces += u64::from(task.is_piece());
        }
        if is_over {
            for hop in self.close(owner, slot).iter().filter(|hop| hop.holds_key) {
                self.ranks[hop.rank].key.1 -= 1;
            }
        }
        Ok(())
    }

    /// Each is what has become of the next item of the `load`, or without one a new item.
    fn take_records(
        &mut self,
        Hop { stage, rank, .. }: Hop,
        task: Task,
        count: u32,
        items: &[u8],
        mut load: Option<&mut Queue>,
    ) -> Result<(), Problem> {
        let (mut records, keeps_state) = (records(items), self.flow.stages[stage].keeps_state);
        for _ in 0..count {
            let (port, bytes) = records.next().ok_or(Problem::OtherFlow)??;
            let item = match &mut load {
                Some(load) => self.item_table.pop(load).ok_or(Problem::OtherFlow)?,
                None => self.item_table.admit(stage),
            };
            match (port, task) {
                (DROPPED, _) => self.item_table.remove(item),
                (_, Task::Bundle { .. }) => {
                    self.item_table.bundle(item, stage, port == LONG, bytes)?;
                    if port == LONG && keeps_state {
                        self.readings[stage].holder = Some(rank as u32);
                    }
                }
                _ => self.item_table.leave(item, stage, port, bytes)?,
            }
            if task.is_piece() && !keeps_state {
                self.readings[stage].given.add(bytes);
            }
        }
        Ok(())
    }

    fn unassign(&mut self, hop: Hop) {
        self.ranks[hop.rank].assigned[hop.stage] -= 1;
        self.ranks[hop.rank].assigned_cost -= hop.cost;
    }

    fn close(
        &mut self,
        owner: usize,
        slot: usize,
    ) -> heapless::Vec<Hop, { crate::flow::message::HOPS }> {
        self.trips -= 1;
        core::mem::take(&mut self.ranks[owner].trips[slot].hops)
    }

    /// All that a hop has taken, beyond its work, the link's least delay and the wait for its turn, is put down to the link.
    fn measure(
        &mut self,
        hop: Hop,
        done: &Done,
        free_since: Stamp,
        previous: Option<Hop>,
        is_last: bool,
    ) {
        let (now, busy, estimate) = (
            self.now,
            Duration::from_nanos(done.busy),
            &mut self.ranks[hop.rank].estimates[hop.stage],
        );
        if hop.is_trial {
            *estimate = CostEstimate::default();
        }
        // The word that it was sent can come after the word that it is done.
        let transit = hop.sent.map_or(Duration::ZERO, |sent| {
            let elsewhere = (now.at - sent.at).saturating_sub(busy);
            let delay =
                *estimate.delay.insert(elsewhere.min(estimate.delay.unwrap_or(Duration::MAX)));
            let start =
                (sent.at + if hop.is_trial { Duration::ZERO } else { delay }).max(free_since.at);
            let excused = [
                busy,
                Duration::from_nanos(done.blocked),
                now.away - sent.away.max(free_since.away),
            ];
            excused.into_iter().fold(now.at - start, Duration::saturating_sub)
        });
        let sample = Sample {
            items: done.count,
            bytes: done.bytes,
            busy: busy.as_secs_f32(),
            transit: transit.as_secs_f32(),
        };
        estimate.add(sample, now.at);
        self.served[hop.stage].total += u64::from(done.count);
        if hop.is_trial {
            return;
        } else if is_last {
            estimate.add_onward(0.0);
        }
        self.typical[hop.stage].add(sample, now.at);
        self.typical[hop.stage].delay = estimate.delay;
        if let Some(previous) = previous {
            self.ranks[previous.rank].estimates[previous.stage]
                .add_onward(sample.transit / done.count as f32);
        }
    }

    /// Gives up each trip of whose hops `is_broken` holds. One may still be going on among the living, so they keep their keys.
    fn abandon(&mut self, is_broken: impl Fn(&[Hop]) -> bool) {
        for (owner, slot) in
            (0..self.ranks.len()).flat_map(|owner| (0..DEPTH).map(move |slot| (owner, slot)))
        {
            let trip = &self.ranks[owner].trips[slot];
            if trip.hops.is_empty() || !is_broken(&trip.hops) {
                continue;
            }
            if trip.task.is_piece() {
                self.promised[trip.hops[0].stage] = 0;
            }
            let (load, hops) = (trip.load, self.close(owner, slot));
            self.item_table.send_back(load, hops[0].stage);
            hops.into_iter().filter(|hop| !hop.is_done).for_each(|hop| self.unassign(hop));
        }
    }

    /// Two ranks have lost each other, and go by way of the conductor from now on.
    fn part(&mut self, one: usize, other: usize) {
        let lives = |rank: usize| rank != other && self.ranks[rank].standing != RankState::Lost;
        self.ranks[one].broken_link =
            Some(if self.ranks[one].broken_link.is_some_and(lives) { one } else { other });
        self.abandon(|hops| {
            [one, other]
                .iter()
                .all(|&rank| hops.iter().any(|hop| hop.rank == rank && hop.holds_key))
        });
    }

    pub(super) fn lose(&mut self, rank: usize) -> Result<(), Fault> {
        let entry = &mut self.ranks[rank];
        let needed = entry.placed & self.flow.set(|node| node.keeps_state) & !self.ended;
        entry.standing = RankState::Lost;
        entry.place(0);
        if let Some(stage) = each(needed).next() {
            return Err(Problem::StateLost.of(stage).at(rank));
        }
        self.abandon(|hops| hops.iter().any(|hop| hop.rank == rank));
        for reading in &mut self.readings {
            reading.holder.take_if(|holder| *holder as usize == rank);
        }
        match self.has_started {
            true => self.cover().map_err(|fault| fault.at(rank)),
            false => Ok(()),
        }
    }

    pub(super) fn is_placed(&self, stage: usize, rank: usize) -> bool {
        self.ranks.get(rank).is_some_and(|entry| has(entry.placed, stage))
    }
}
