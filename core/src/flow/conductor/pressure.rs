//! Back-pressure: how many new items a source, a flat map or a join may make.

use super::{Conductor, RankEntry};
use crate::flow::graph::Kind;
use crate::flow::problem::Fault;
use crate::flow::wiring::{FORK, HELD, INNER};
use crate::flow::{Buffer, Problem, each, has};

/// It stops while some queue after it has the items of so many seconds, and a source while all items have so many bytes.
const LOOKAHEAD: f32 = 0.1;
const MOST_BYTES: usize = 256 << 20;

impl<B: Buffer> Conductor<'_, B> {
    /// How many more items a place should be given.
    fn room_at(&self, place: usize) -> u32 {
        let (item_table, mut len) = (&self.item_table, self.item_table.queues[place].len);
        let (meter, copies) = match place {
            ..FORK => (&self.served[place], self.copies[place]),
            FORK..INNER => {
                let channel = item_table.wiring.outlets[place - FORK].channels().trailing_zeros();
                (&item_table.channels[channel as usize].items, 1)
            }
            INNER..HELD => {
                let stage = item_table.wiring.owner(place);
                len += item_table.at_gate[place];
                (&self.served[stage], self.copies[stage])
            }
            _ => (&item_table.channels[place - HELD].items, 1),
        };
        let enough = (meter.rate * LOOKAHEAD).max(meter.recent() as f32 / 4.0) as u32;
        enough.max(2 * copies + 2).saturating_sub(len)
    }

    /// For items that the conductor has already, in bundles or as halves of pairs.
    fn room_after(&mut self, stage: usize) -> u32 {
        if let Some(rewiring) = self.rewiring {
            let is_draining = has(rewiring.draining, stage);
            return if is_draining { self.item_table.usage(stage).1 as u32 } else { 0 };
        }
        let (item_table, wiring) = (&self.item_table, &self.item_table.wiring);
        let first = match self.flow.stages[stage].kind {
            Kind::Join => 1 << stage,
            _ => each(wiring.outputs(stage)).fold(0u128, |set, at| set | 1 << wiring.end(at)),
        };
        let queued = each(wiring.backpressure[stage])
            .filter(|&place| item_table.queues[place].len > 0 || (INNER..HELD).contains(&place));
        let places = queued
            .chain(each(first & wiring.backpressure[stage]))
            .filter(|_| !has(self.starved, stage));
        let room =
            places.map(|at| self.room_at(at)).fold(item_table.usage(stage).1 as u32, u32::min);
        self.refusing |= if room == 0 { wiring.outputs(stage) } else { 0 };
        room
    }

    /// For those that a rank is to make.
    pub(super) fn room(&mut self, stage: usize) -> u32 {
        let mut room = self.room_after(stage);
        if self.item_table.bytes > MOST_BYTES && self.item_table.usage(stage).0 > 0 {
            self.refusing |= self.item_table.wiring.outputs(stage);
            room = 0;
        } else if self.item_table.bytes > MOST_BYTES {
            room = room.min(1);
        }
        room.saturating_sub(self.promised[stage])
    }

    /// Whether a flat map is to take no more items for now, since each may come back as a MiB.
    pub(super) fn is_saturated(&self, stage: usize) -> bool {
        let (item_table, inner) = (&self.item_table, self.item_table.wiring.inner(stage));
        let is_at_work = || self.ranks.iter().any(|entry| entry.assigned[stage] > 0);
        item_table.bytes > MOST_BYTES
            && has(self.flat_maps & !self.starved, stage)
            && (item_table.usage(stage).0 > 0
                || item_table.queues[inner].len > 0
                || item_table.at_gate[inner] > 0 && is_at_work())
    }

    /// Moves all that can move without a worker. Returns whether a flat map or a join has let an item out.
    pub(super) fn advance(&mut self) -> Result<bool, Fault> {
        let mut has_moved = false;
        loop {
            self.item_table.advance(self.now.at);
            let mut is_moving = false;
            for stage in each(self.flat_maps | self.joins) {
                if self.item_table.queues[self.item_table.wiring.inner(stage)].len > 0 {
                    let room = self.room_after(stage);
                    let moved = match self.flow.stages[stage].kind {
                        Kind::Join => self.item_table.pair(stage, room),
                        _ => self.item_table.unpack(stage, room),
                    };
                    is_moving |= moved.map_err(|problem| problem.of(stage))?;
                }
            }
            if !is_moving {
                return Ok(has_moved);
            }
            has_moved = true;
        }
    }

    /// Whether only a new item, and no result, timer or change, could set these `stages` going again.
    fn is_idle(&self, stages: u32) -> bool {
        let (item_table, stages) = (&self.item_table, stages & self.flow.set(|_| true));
        let is_free = |entry: &RankEntry<B>| {
            each(stages).all(|stage| entry.assigned[stage] == 0) && entry.can_start()
        };
        self.rewiring.is_none()
            && self.ranks.iter().all(is_free)
            && each(item_table.wiring.channels(|edge| has(stages, edge.from.into())))
                .all(|channel| item_table.queues[HELD + channel].len == 0)
    }

    /// The input for which a join waits, with items at its other.
    fn lacking(&self, join: usize) -> Option<usize> {
        let len =
            |side: usize| self.item_table.queues[self.item_table.wiring.inner(join) + side].len;
        (0..2).find(|&side| len(side) == 0 && len(1 - side) > 0)
    }

    /// The partner that a join waits for may be behind the very queue that has filled meanwhile. So when nothing else can
    /// happen in its part of the flow, queues may grow there for as long as there are entries, and after that the flow
    /// has failed.
    pub(super) fn feed_joins(&mut self) -> Result<(), Fault> {
        // Bytes are counted for the whole flow, so any stage could free some.
        let part = |this: &Self, join: usize| match this.item_table.bytes > MOST_BYTES {
            true => u32::MAX,
            false => this.item_table.wiring.tied[join],
        };
        while let Some(join) = each(self.joins)
            .find(|&join| self.lacking(join).is_some() && self.is_idle(part(self, join)))
        {
            let stages = part(self, join);
            let is_unpaired = |&join: &usize| {
                let side = self.lacking(join).map(|side| self.item_table.wiring.side(join, side));
                side.is_some_and(|channels| self.is_drained(channels, 0))
            };
            if let Some(join) = each(self.joins & stages).find(is_unpaired) {
                return Err(Problem::Unpaired.of(join));
            }
            self.starved = stages;
            let has_moved = self.advance()?;
            self.dispatch()?;
            self.starved = 0;
            if !has_moved && self.is_idle(stages) {
                return Err(Problem::OutOfStep.of(join));
            }
        }
        Ok(())
    }
}
