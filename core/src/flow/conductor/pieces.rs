//! What a flat map gives piece by piece, as a source does: of a long item, and at the end of its stream.

use super::Conductor;
use crate::flow::message::{Progress, Task};
use crate::flow::{Buffer, each, has};

/// A flat map's iterator, of which one is read at a time.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Reading {
    /// The rank that has it. That reads it to its end, even if the stage has been moved away.
    pub(super) holder: Option<u32>,
    pub(super) given: Progress,
}

impl<B: Buffer> Conductor<'_, B> {
    /// The piece that a flat map could be asked for.
    pub(super) fn next_piece(&self, stage: usize) -> Option<Task> {
        let Reading { holder, given } = self.readings[stage];
        if self.promised[stage] > 0 || has(self.ended, stage) {
            None
        } else if has(self.closed, stage) || self.item_table.long_item(stage).is_some() {
            Some(if holder.is_some() { Task::Resume } else { Task::Begin(given) })
        } else {
            self.is_at_end(stage).then_some(Task::End)
        }
    }

    /// One that no source leads to stands by for as long as any source goes on.
    fn is_at_end(&self, stage: usize) -> bool {
        let wiring = &self.item_table.wiring;
        let (inputs, own) = (wiring.inputs(stage), 1 << stage | 1 << wiring.inner(stage));
        has(self.finite, stage)
            && self.is_drained(inputs, own)
            && (self.sources & !self.ended == 0 || wiring.is_fed(inputs))
    }

    /// Whether nothing more can come through `channels`, and nothing is at the `places` either.
    pub(super) fn is_drained(&self, channels: u32, places: u128) -> bool {
        let wiring = &self.item_table.wiring;
        wiring.upstream(channels) & self.finite & !self.ended == 0
            && !self.item_table.has_any(wiring.places_before(channels) | places)
    }

    /// A `rank` has given a piece, which may have been the last.
    pub(super) fn take_piece(&mut self, stage: usize, rank: usize, is_last: bool) {
        if !is_last {
            self.readings[stage].holder = Some(rank as u32);
            return;
        }
        self.readings[stage] = Reading::default();
        match has(self.closed, stage) {
            true => self.ended |= 1 << stage,
            false => self.item_table.finish_item(stage),
        }
    }

    /// Whether all that is left to do is in the stages' queues.
    pub(super) fn is_ending(&self) -> bool {
        let is_empty = |stage| self.item_table.queues[self.item_table.wiring.inner(stage)].len == 0;
        (self.sources | self.closed) & !self.ended == 0 && each(self.flat_maps).all(is_empty)
    }
}
