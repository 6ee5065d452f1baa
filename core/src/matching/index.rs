//! Finding a match in a long queue, at a cost that does not grow with it.
//!
//! A search walks a short queue, which is all that most programs have. Only for a long one does it bring the
//! storage's [`Index`] up to date, and ask that. Nothing tells the index of a removal: a search drops the items
//! that it finds to be stale.

use core::iter::successors;

use super::hashing::{Index, IndexItem, IndexKey, IndexTable, Verdict};
use super::list::{List, QUEUE};
use super::{ANY, Matching, OperationEntry, Phase, Record};
use crate::vocabulary::{Context, Envelope, HOSTED};

/// A walk of so many entries or records costs as much as keeping the index.
const WALK: u32 = 64;

fn key(peer: u32, context: Context, tag: Option<u32>) -> IndexKey {
    IndexKey { peer, context: context.0, tag }
}

/// A message is found by its tag, or by any.
fn keys_of_message(&Envelope { context, tag, .. }: &Envelope) -> [Option<IndexKey>; 2] {
    [Some(tag), None].map(|tag| Some(key(ANY, context, tag)))
}

impl Matching<'_> {
    /// The oldest unclaimed message of a channel that is selected so, and that `suits`.
    #[inline]
    pub(crate) fn oldest_message(
        &mut self,
        channel: u32,
        (context, tag): (Context, Option<u32>),
        suits: &dyn Fn(&Record) -> bool,
    ) -> Option<(u32, Record)> {
        let fits = |record: &Record| {
            record.is_unclaimed() && record.envelope().is_selected_by(context, tag) && suits(record)
        };
        let (has_index, queue, mut next) =
            (HOSTED && self.index.is_some(), self.unexpected(channel), 0);
        for step in 0.. {
            match queue.place_from(next)? {
                found if fits(&found.1) => return Some(found),
                _ if has_index && step == WALK => break,
                (at, record) => next = at + record.cost(),
            }
        }
        self.look_up_message(channel, key(ANY, context, tag), &fits)
    }

    #[cold]
    fn look_up_message(
        &mut self,
        channel: u32,
        key: IndexKey,
        fits: &dyn Fn(&Record) -> bool,
    ) -> Option<(u32, Record)> {
        let (index, table) =
            (self.index.take().filter(|_| HOSTED)?, IndexTable::Unexpected { channel });
        let mut queue = self.unexpected(channel);
        let mut next = queue.mark_indexed();
        if next == 0 {
            index.clear(table);
        }
        while let Some((place, record)) = queue.first_from(next) {
            let keys = keys_of_message(&record.envelope()).into_iter().flatten();
            keys.for_each(|key| index.push(table, key, IndexItem { place, serial: 0 }));
            next = place + record.cost();
        }
        let item = index.find(table, key, &|item| match queue.get(item.place) {
            record if record.is_gap() => Verdict::Stale,
            record if fits(&record) => Verdict::Found,
            _ => Verdict::Pass,
        });
        let found = item.map(|item| (item.place, queue.get(item.place)));
        self.index = Some(index);
        found
    }

    /// The oldest posted receive or probe that selects this message.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn oldest_posted(&mut self, source: u32, message: &Envelope) -> Option<u32> {
        match self.state.posted.sole(message.tag) {
            Some(sole) => sole
                .filter(|&id| self.entry(id).selects(message) && self.entry(id).listens_to(source)),
            None => self.search_posted(source, message),
        }
    }

    fn search_posted(&mut self, source: u32, message: &Envelope) -> Option<u32> {
        let Envelope { context, tag, .. } = *message;
        let selects = |entry: &OperationEntry| entry.selects(message) && entry.listens_to(source);
        let keys = || {
            [(source, Some(tag)), (source, None), (ANY, Some(tag)), (ANY, None)]
                .map(|(peer, tag)| key(peer, context, tag))
        };
        self.oldest_in(
            self.state.posted.list,
            (IndexTable::Posted, Phase::Posted),
            selects,
            keys,
            |it| [Some(key(it.peer, it.envelope.context, it.tag_filter())), None],
        )
    }

    /// The oldest send that `peer` has declined, and that is selected so.
    pub(super) fn oldest_declined(
        &mut self,
        peer: u32,
        context: Context,
        tag: Option<u32>,
    ) -> Option<u32> {
        let is_selected = |entry: &OperationEntry| entry.envelope.is_selected_by(context, tag);
        let (list, table) = (self.backlog(peer).declined, IndexTable::Declined { peer });
        let keys = || [key(ANY, context, tag)];
        self.oldest_in(list, (table, Phase::Declined), is_selected, keys, |it| {
            keys_of_message(&it.envelope)
        })
    }

    /// Of the operations in `list`, which have that `phase` and are in the order started, those that pass the
    /// `test` have one of the `keys`.
    #[inline]
    fn oldest_in<const N: usize>(
        &mut self,
        list: List<QUEUE>,
        (table, phase): (IndexTable, Phase),
        test: impl Fn(&OperationEntry) -> bool,
        keys: impl FnOnce() -> [IndexKey; N],
        keys_of: fn(&OperationEntry) -> [Option<IndexKey>; 2],
    ) -> Option<u32> {
        let entries = &*self.table.entries;
        let Some(index) = self.index.as_deref_mut().filter(|_| HOSTED && list.len() > WALK) else {
            return list.find(entries, test);
        };
        list.first().filter(|&first| test(&entries[first as usize])).or_else(|| {
            update(index, table, list, entries, keys_of);
            let judge = |item: IndexItem| match &entries[item.place as usize] {
                entry if (entry.serial, entry.phase) != (item.serial, phase) => Verdict::Stale,
                entry if test(entry) => Verdict::Found,
                _ => Verdict::Pass,
            };
            let found = keys().into_iter().filter_map(|key| index.find(table, key, &judge));
            found.min_by_key(|item| item.serial).map(|item| item.place)
        })
    }
}

/// Adds the operations that have joined `list` since the last time.
#[inline(never)]
fn update(
    index: &mut dyn Index,
    table: IndexTable,
    list: List<QUEUE>,
    entries: &[OperationEntry],
    keys_of: fn(&OperationEntry) -> [Option<IndexKey>; 2],
) {
    let (items, mut newest) = index.extent(table);
    // Stale items under keys that nobody asks for would pile up.
    if items > 4 * entries.len() {
        index.clear(table);
        newest = 0;
    }
    let backwards = successors(list.last(), |&id| List::<QUEUE>::before(entries, id));
    let first = backwards.take_while(|&id| entries[id as usize].serial > newest).last();
    for place in successors(first, |&id| List::<QUEUE>::after(entries, id)) {
        let entry = &entries[place as usize];
        let item = IndexItem { place, serial: entry.serial };
        keys_of(entry).into_iter().flatten().for_each(|key| index.push(table, key, item));
    }
}
