//! The table of communicators: what is known of each one's collectives.
//!
//! The job's own and the world's are always there. For another, a frame may come while it is still
//! being made here, or after it has been dropped.

use super::Audit;
use crate::matching::hashing::{Index, IndexItem, IndexKey, IndexTable, Verdict};
use crate::vocabulary::linking::{COMMUNICATORS, MEMBERSHIP};
use crate::vocabulary::{Context, Error, HOSTED, Limit, Result};
use crate::wire::audit::{Finding, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CommunicatorState {
    Free,
    /// It is being made.
    Reserved,
    Open,
    /// It has been dropped, with a disagreement that the end of the job must report.
    DroppedWithError,
}

/// Room for one communicator beside the world's.
#[derive(Clone, Copy, Debug)]
pub struct CommunicatorEntry {
    standing: CommunicatorState,
    context: Context,
    sequence: Sequence,
}

impl CommunicatorEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self =
        Self { standing: CommunicatorState::Free, context: Context::JOB, sequence: Sequence::NEW };

    fn context(&self) -> Option<Context> {
        matches!(self.standing, CommunicatorState::Open | CommunicatorState::DroppedWithError)
            .then_some(self.context)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sequence {
    /// The number of the latest collective to have begun.
    pub(super) latest: u32,
    /// From which number on it can run no more, and why.
    pub(super) poisoned: Option<Finding>,
    /// The program has been given the reason.
    pub(super) reported: bool,
}

impl Sequence {
    const NEW: Self = Self { latest: 0, poisoned: None, reported: false };
}

pub(crate) struct Communicators {
    built_in: [Sequence; Context::BUILT_IN as usize],
    /// Entries from here on have never been used, and none before `first_free` is free.
    pub(crate) unused: usize,
    first_free: usize,
    /// How many are being made.
    reserved: u32,
}

impl Communicators {
    pub(super) fn new(has_bootstrap: bool) -> Self {
        let job = Sequence { latest: (!has_bootstrap).into(), ..Sequence::NEW };
        Self { built_in: [job, Sequence::NEW], unused: 0, first_free: 0, reserved: 0 }
    }
}

fn key(context: Context) -> IndexKey {
    IndexKey { peer: 0, context: context.collective().0, tag: None }
}

fn find(
    entries: &[CommunicatorEntry],
    index: Option<&mut (dyn Index + '_)>,
    context: Context,
) -> Option<usize> {
    let is_it = |entry: &CommunicatorEntry| entry.context() == Some(context.collective());
    let Some(index) = index.filter(|_| HOSTED) else { return entries.iter().position(is_it) };
    let judge = |item: IndexItem| match entries.get(item.place as usize).is_some_and(is_it) {
        true => Verdict::Found,
        false => Verdict::Stale,
    };
    index.find(IndexTable::Communicators, key(context), &judge).map(|item| item.place as usize)
}

impl Audit<'_, '_> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn entry_of(&mut self, context: Context) -> Option<usize> {
        let entries = &self.communicators[..self.state.communicators.unused];
        COMMUNICATORS
            .is_linked()
            .then(|| find(entries, self.below.index.as_deref_mut(), context))?
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn sequence(&mut self, context: Context) -> Option<&mut Sequence> {
        match context.number() {
            number if number < Context::BUILT_IN => {
                Some(&mut self.state.communicators.built_in[number as usize])
            }
            _ => self.entry_of(context).map(|entry| &mut self.communicators[entry].sequence),
        }
    }

    /// The collective context of the world, and of each other entry that has one.
    pub(super) fn context_at(&self, index: usize) -> Option<Context> {
        COMMUNICATORS
            .keep(index.checked_sub(1))
            .map_or(Some(Context::WORLD.collective()), |at| self.communicators[at].context())
    }

    /// Whether the communicator has been dropped here, or its making has failed. No peer can have made
    /// one that this rank has not begun to make.
    pub(super) fn is_gone(&mut self, context: Context) -> bool {
        let is_making = COMMUNICATORS.is_linked() && self.state.communicators.reserved > 0
            || MEMBERSHIP.is_linked() && context.is_of_survivors() && self.state.awaits_survivors;
        !self.knows(context) && (!is_making || self.remembers(context))
    }

    pub(crate) fn knows(&mut self, context: Context) -> bool {
        self.sequence(context).is_some()
    }

    /// Returns an entry for a communicator that is being made.
    pub(crate) fn reserve(&mut self) -> Result<usize> {
        let table = &mut self.state.communicators;
        let is_free = |&at: &usize| self.communicators[at].standing == CommunicatorState::Free;
        let entry = (table.first_free..table.unused).find(is_free).unwrap_or(table.unused);
        *self.communicators.get_mut(entry).ok_or(Error::Exhausted(Limit::Communicators))? =
            CommunicatorEntry { standing: CommunicatorState::Reserved, ..CommunicatorEntry::EMPTY };
        (table.unused, table.first_free) = (table.unused.max(entry + 1), entry + 1);
        table.reserved += 1;
        Ok(entry)
    }

    pub(crate) fn open(&mut self, entry: usize, context: Context) -> Result<()> {
        if self.knows(context) {
            return Err(Error::Usage(
                "a new communicator has the number of a very old one that only its rank 0 has dropped",
            ));
        }
        let place = &mut self.communicators[entry];
        (place.standing, place.context) = (CommunicatorState::Open, context.collective());
        self.state.communicators.reserved -= 1;
        if let Some(index) = self.below.index.as_deref_mut().filter(|_| HOSTED) {
            index.push(
                IndexTable::Communicators,
                key(context),
                IndexItem { place: entry as u32, serial: 0 },
            );
        }
        Ok(())
    }

    pub(crate) fn free(&mut self, entry: usize) {
        let CommunicatorEntry { standing, context, sequence } = self.communicators[entry];
        if sequence.poisoned.is_some_and(|why| why.topic == Topic::Mismatch) && !sequence.reported {
            self.communicators[entry].standing = CommunicatorState::DroppedWithError;
        } else {
            self.communicators[entry].standing = CommunicatorState::Free;
            self.state.communicators.first_free = self.state.communicators.first_free.min(entry);
        }
        if standing == CommunicatorState::Open {
            self.record_dropped(context, sequence.poisoned.is_some());
            // The search drops it from the index.
            self.entry_of(context);
        } else {
            self.state.communicators.reserved -= 1;
        }
    }
}
