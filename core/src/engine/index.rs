//! Finding a match in a long queue, at a cost that does not grow with it.
//!
//! A search walks the first few entries, which is all that most programs have. Only if there are more
//! does it bring the storage's [`Index`] up to date, and ask that. Nothing tells the index of a
//! removal: a search drops the items that it finds to be stale.

use core::iter::successors;

use super::inbox::Record;
use super::list::{List, NIL, QUEUE};
use super::slot::Phase;
use super::{Machine, OperationEntry};
use crate::transport::index::{Index, IndexItem, IndexKey, IndexTable, Verdict};
use crate::wire::frame::{Context, Envelope};

/// A walk of so many entries costs as much as asking the index.
const WALK: usize = 8;

fn key(peer: u32, context: Context, tag: Option<u32>) -> IndexKey {
    IndexKey { peer, context: context.0, tag }
}

/// A message is found by its tag, or by any.
fn keys_of_message(&Envelope { context, tag, .. }: &Envelope) -> [Option<IndexKey>; 2] {
    [Some(tag), None].map(|tag| Some(key(NIL, context, tag)))
}

/// A board saves the flash.
fn on_host<'a>(index: &'a mut Option<&mut dyn Index>) -> Option<&'a mut dyn Index> {
    if cfg!(target_os = "none") { None } else { Some(&mut **index.as_mut()?) }
}

impl Machine<'_> {
    /// The oldest unclaimed message of a channel that is selected so, and that `suits`.
    #[inline]
    pub(super) fn oldest_message(
        &mut self,
        channel: u32,
        (context, tag): (Context, Option<u32>),
        suits: impl Fn(&Record) -> bool,
    ) -> Option<(u32, Record)> {
        let fits = |record: &Record| {
            record.is_unclaimed() && record.envelope.is_selected_by(context, tag) && suits(record)
        };
        let steps = if on_host(&mut self.index).is_some() { WALK } else { usize::MAX };
        let ends_walk =
            |&(step, (_, record)): &(usize, (u32, Record))| fits(&record) || step == steps;
        let (step, found) = self.inbox(channel).places(0).enumerate().find(ends_walk)?;
        if step < steps {
            Some(found)
        } else {
            self.look_up_message(channel, key(NIL, context, tag), &fits)
        }
    }

    #[cold]
    fn look_up_message(
        &mut self,
        channel: u32,
        key: IndexKey,
        fits: &dyn Fn(&Record) -> bool,
    ) -> Option<(u32, Record)> {
        let (mut index, table) = (self.index.take(), IndexTable::Inbox { channel });
        let found = on_host(&mut index).and_then(|index| {
            let mut inbox = self.inbox(channel);
            let indexed = inbox.mark_indexed();
            if indexed == 0 {
                index.clear(table);
            }
            for (place, record) in inbox.places(indexed).filter(|(_, record)| !record.is_gap()) {
                let keys = keys_of_message(&record.envelope).into_iter().flatten();
                keys.for_each(|key| index.push(table, key, IndexItem { place, serial: 0 }));
            }
            let item = index.find(table, key, &|item| match inbox.get(item.place) {
                record if record.is_gap() => Verdict::Stale,
                record if fits(&record) => Verdict::Found,
                _ => Verdict::Pass,
            })?;
            Some((item.place, inbox.get(item.place)))
        });
        self.index = index;
        found
    }

    /// The oldest posted receive or probe that selects this message.
    #[inline]
    pub(super) fn oldest_posted(&mut self, source: u32, message: &Envelope) -> Option<u32> {
        let Envelope { context, tag, .. } = *message;
        let selects = |slot: &OperationEntry| {
            matches!(slot.phase, Phase::Posted(_))
                && slot.listens_to(source)
                && message.is_selected_by(slot.envelope.context, slot.tag_filter())
        };
        let keys = [(source, Some(tag)), (source, None), (NIL, Some(tag)), (NIL, None)];
        let keys = keys.into_iter().map(|(peer, tag)| key(peer, context, tag));
        self.oldest_in(self.state.posted, IndexTable::Posted, selects, keys, |slot| {
            [Some(key(slot.peer, slot.envelope.context, slot.tag_filter())), None]
        })
    }

    /// The oldest send that `peer` has declined, and that is selected so.
    pub(super) fn oldest_declined(
        &mut self,
        peer: u32,
        (context, tag): (Context, Option<u32>),
    ) -> Option<u32> {
        let is_selected = |slot: &OperationEntry| {
            slot.phase == Phase::Declined && slot.envelope.is_selected_by(context, tag)
        };
        let (list, keys) = (self.peer(peer).declined, [key(NIL, context, tag)]);
        self.oldest_in(list, IndexTable::Declined { peer }, is_selected, keys, |slot| {
            keys_of_message(&slot.envelope)
        })
    }

    /// Of the operations in `list`, which are in the order started, those that pass the `test` are those
    /// that have one of the `keys`.
    #[inline]
    fn oldest_in(
        &mut self,
        list: List<QUEUE>,
        table: IndexTable,
        test: impl Fn(&OperationEntry) -> bool,
        keys: impl IntoIterator<Item = IndexKey>,
        keys_of: fn(&OperationEntry) -> [Option<IndexKey>; 2],
    ) -> Option<u32> {
        let (slots, mut index) = (&*self.slots, on_host(&mut self.index));
        for (step, id) in list.iter(slots).enumerate() {
            if test(&slots[id as usize]) {
                return Some(id);
            } else if let Some(index) = index.take_if(|_| step == WALK) {
                update(index, table, list, slots, keys_of);
                let judge = |item: IndexItem| match &slots[item.place as usize] {
                    slot if slot.serial == item.serial && test(slot) => Verdict::Found,
                    _ => Verdict::Stale,
                };
                let found = keys.into_iter().filter_map(|key| index.find(table, key, &judge));
                return found.min_by_key(|item| item.serial).map(|item| item.place);
            }
        }
        None
    }
}

/// Adds the operations that have joined `list` since the last time.
#[cold]
fn update(
    index: &mut dyn Index,
    table: IndexTable,
    list: List<QUEUE>,
    slots: &[OperationEntry],
    keys_of: fn(&OperationEntry) -> [Option<IndexKey>; 2],
) {
    // Stale items under keys that nobody asks for would pile up.
    if index.extent(table).0 > 4 * slots.len() {
        index.clear(table);
    }
    let (_, newest) = index.extent(table);
    let backwards = successors(list.last(), |&id| List::<QUEUE>::before(slots, id));
    let first = backwards.take_while(|&id| slots[id as usize].serial > newest).last();
    for place in successors(first, |&id| List::<QUEUE>::after(slots, id)) {
        let slot = &slots[place as usize];
        let item = IndexItem { place, serial: slot.serial };
        keys_of(slot).into_iter().flatten().for_each(|key| index.push(table, key, item));
    }
}
