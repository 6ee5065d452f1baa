//! The items inside flat maps and joins. They end there, and what comes of them is numbered anew.

use super::{ItemTable, NOWHERE};
use crate::flow::buffer::put;
use crate::flow::message::{HEADER, records, write_encoded};
use crate::flow::{Buffer, Problem};

impl<B: Buffer> ItemTable<'_, B> {
    /// A flat map has made these `bytes` of an item. Without state, a long item stays as it is, to be begun again.
    pub(in super::super) fn bundle(
        &mut self,
        item: usize,
        stage: usize,
        is_long: bool,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        if !is_long || self.wiring.flow.stages[stage].keeps_state {
            self.store(item, bytes)?;
        }
        (self.items[item].is_long, self.items[item].start) = (is_long, None);
        self.arrive(item, self.wiring.inner(stage));
        Ok(())
    }

    /// The bundle or the long item whose turn it is.
    fn head(&self, stage: usize) -> Option<usize> {
        let queue = self.queues[self.wiring.inner(stage)];
        (queue.len > 0).then_some(queue.head as usize)
    }

    /// How many bytes of a bundle have yet to be unpacked.
    fn packed(&self, stage: usize, item: usize) -> usize {
        let entry = &self.items[item];
        let is_bundle = !entry.is_long || self.wiring.flow.stages[stage].keeps_state;
        if is_bundle { entry.bytes.len() - self.unpacked[stage] as usize } else { 0 }
    }

    /// The long item of which the next piece is due.
    pub(in super::super) fn long_item(&self, stage: usize) -> Option<&[u8]> {
        let item = self.head(stage).filter(|&item| self.items[item].is_long)?;
        (self.packed(stage, item) == 0).then_some(&self.items[item].bytes)
    }

    /// All has come of the item whose turn it was.
    pub(in super::super) fn finish_item(&mut self, stage: usize) {
        self.unpacked[stage] = 0;
        if let Some(item) = self.dequeue(self.wiring.inner(stage)) {
            self.remove(item);
        }
    }

    /// Lets up to `room` items out of a flat map's bundles. Returns whether anything has moved.
    pub(in super::super) fn unpack(&mut self, stage: usize, room: u32) -> Result<bool, Problem> {
        let (mut left, mut has_finished) = (room, false);
        while let Some(item) = self.head(stage) {
            let packed = self.packed(stage, item);
            let bytes = core::mem::take(&mut self.items[item].bytes);
            for record in records(&bytes[bytes.len() - packed..]).take(left as usize) {
                let (new, (_, record)) = (self.admit(stage), record?);
                self.leave(new, stage, 0, record)?;
                self.unpacked[stage] += (HEADER + record.len()) as u32;
                left -= 1;
            }
            self.items[item].bytes = bytes;
            if self.items[item].is_long || self.packed(stage, item) > 0 {
                break;
            }
            self.finish_item(stage);
            has_finished = true;
        }
        Ok(left < room || has_finished)
    }

    /// Makes up to `room` pairs for a join. Returns whether it has made any.
    pub(in super::super) fn pair(&mut self, stage: usize, room: u32) -> Result<bool, Problem> {
        let sides = [0, 1].map(|side| self.wiring.inner(stage) + side);
        let count = sides.iter().map(|&side| self.queues[side].len).fold(room, u32::min);
        for _ in 0..count {
            let new = self.admit(stage);
            let mut pair = core::mem::take(&mut self.items[new].bytes);
            for (side, place) in sides.into_iter().enumerate() {
                let Some(item) = self.dequeue(place) else { continue };
                match side {
                    0 => write_encoded(&mut pair, &self.items[item].bytes)?,
                    _ => put(&mut pair, &self.items[item].bytes)?,
                }
                self.remove(item);
            }
            self.bytes += pair.len();
            (self.items[new].bytes, self.items[new].via) = (pair, NOWHERE);
            self.arrive(new, stage);
        }
        Ok(count > 0)
    }

    /// Whether an item is at any of `places`, or may be sent back to one.
    pub(in super::super) fn has_any(&self, places: u128) -> bool {
        let is_in = |place: u8| places.checked_shr(place.into()).is_some_and(|set| set & 1 == 1);
        self.all().any(|(.., entry)| is_in(entry.place) || entry.start.is_some_and(is_in))
    }
}
