//! The table of operations in progress: taking and freeing entries, and waking them.
//!
//! No waker is cloned, called or dropped here, since that runs the program's code and this runs under a lock.
//! They are only moved in and out.

use core::task::Waker;

use super::entry::{Attention, Fault, OperationEntry, Phase};
use super::list::{ATTENTION, List, QUEUE};
use crate::peers::SOON_WRAPPING;
use crate::vocabulary::{Place, whole};
use crate::wire::frame::Transfer;

pub(crate) struct State {
    /// The latest operation's.
    pub(super) serial: u64,
    /// Entries from here on have never been used.
    unused: u32,
    free: List<QUEUE>,
    waits: List<QUEUE>,
    woken: List<ATTENTION>,
    told: List<ATTENTION>,
    /// Counts the times that an operation has become able to go on.
    pub(crate) wakes: u32,
    /// A waker that is needed no more, for the caller to drop.
    pub(crate) spent: Option<Waker>,
}

impl State {
    pub(crate) const fn new() -> Self {
        Self {
            serial: SOON_WRAPPING as u64,
            unused: 0,
            free: List::EMPTY,
            waits: List::EMPTY,
            woken: List::EMPTY,
            told: List::EMPTY,
            wakes: 0,
            spent: None,
        }
    }

    /// Whether every one of so many entries is in use.
    #[inline]
    pub(crate) fn is_full(&self, entries: usize) -> bool {
        self.free.is_empty() && self.unused as usize == entries
    }

    #[inline]
    pub(super) fn in_use(&self) -> u32 {
        self.unused - self.free.len()
    }

    pub(super) fn can_any_go_on(&self) -> bool {
        self.has_woken() || !self.told.is_empty()
    }

    /// Whether an operation can go on, and has not been told.
    #[inline]
    pub(crate) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }
}

/// Wakers that have left the table, to be called outside the lock.
#[must_use]
pub(crate) struct Wakers {
    wakers: [Option<Waker>; 2],
    /// Some operation has been told, with a waker or with none.
    pub(crate) is_any: bool,
    pub(crate) has_more: bool,
}

impl Wakers {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn wake(self) {
        let [first, second] = self.wakers;
        first.into_iter().chain(second).for_each(Waker::wake);
    }
}

pub(crate) struct Table<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) entries: &'a mut [OperationEntry],
}

impl Table<'_> {
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn entry(&mut self, id: u32) -> &mut OperationEntry {
        &mut whole(self).entries[id as usize]
    }

    /// Every entry that has ever been in use.
    pub(crate) fn ids(&self) -> core::ops::Range<u32> {
        0..self.state.unused
    }

    pub(crate) fn in_use(&self) -> impl Iterator<Item = &OperationEntry> {
        self.entries[..self.state.unused as usize].iter().filter(|it| it.phase != Phase::Free)
    }

    /// The operation with `peer` that a frame names, unless it is gone.
    pub(super) fn resolve(&self, name: Transfer, peer: u32) -> Option<u32> {
        let entry =
            self.entries.get(name.entry as usize).filter(|_| name.entry < self.state.unused)?;
        (entry.name(name.entry) == name && entry.is_with(peer)).then_some(name.entry)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn occupy(&mut self, phase: Phase) -> Result<u32, Fault> {
        let id = match self.state.free.first() {
            Some(id) => {
                self.state.free.remove(self.entries, id);
                id
            }
            None if self.state.unused as usize == self.entries.len() => return Err(Fault::NoEntry),
            None => {
                self.state.unused += 1;
                self.state.unused - 1
            }
        };
        self.state.serial += 1;
        let (serial, entry) = (self.state.serial, self.entry(id));
        // Only an entry that an earlier engine has left behind can have a waker.
        core::mem::forget(core::mem::replace(entry, OperationEntry::EMPTY));
        (entry.phase, entry.serial) = (phase, serial);
        Ok(id)
    }

    /// Frees the entry of an operation that is in no list of its phase's, or leaves that until its frame is written.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn release(&mut self, id: u32) {
        self.attend(id);
        self.drop_waker(id);
        let entry = self.entry(id);
        (entry.phase, entry.is_orphan) = (Phase::Free, entry.pending.is_some());
        if !entry.is_orphan {
            self.state.free.push_front(self.entries, id);
        }
    }

    /// One call spends at most one waker: that of the operation which it polls or cancels.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn drop_waker(&mut self, id: u32) {
        if let Some(waker) = self.entry(id).waker.take() {
            core::mem::forget(self.state.spent.replace(waker));
        }
    }

    /// A new operation stays pending.
    #[inline(always)]
    pub(crate) fn place(&mut self, id: u32, place: Place) {
        self.entry(id).place = place;
    }

    /// The operation stays pending. Returns whether it has the caller's `waker` already.
    #[inline]
    pub(crate) fn leave(&mut self, id: u32, place: Place, waker: &Waker) -> bool {
        let entry = self.entry(id);
        entry.place = place;
        let has_it = entry.waker.as_ref().is_some_and(|held| held.will_wake(waker));
        if !has_it {
            self.drop_waker(id);
        }
        has_it
    }

    /// Takes the waker of an operation that has just been left. It is given back if it is due already.
    pub(crate) fn register(&mut self, id: u32, waker: Waker) -> Option<Waker> {
        let entry = self.entry(id);
        if entry.is_unpolled() { Some(waker) } else { entry.waker.replace(waker) }
    }

    pub(crate) fn wakers(&self) -> impl Iterator<Item = &Waker> {
        self.in_use().filter_map(|entry| entry.waker.as_ref())
    }

    /// The operation is being polled, or is gone.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn attend(&mut self, id: u32) {
        let list = match core::mem::replace(&mut self.entry(id).attention, Attention::None) {
            Attention::None => return,
            Attention::Woken => &mut self.state.woken,
            Attention::Told => &mut self.state.told,
        };
        list.remove(self.entries, id);
    }

    /// The operation can go on.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn wake(&mut self, id: u32) {
        self.state.wakes = self.state.wakes.wrapping_add(self.wake_later(id).into());
    }

    /// It can go on, but not in this poll, so that a loop of such lets the executor's other tasks run. Returns
    /// whether that is news.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn wake_later(&mut self, id: u32) -> bool {
        let is_news = self.entry(id).attention == Attention::None;
        if is_news {
            self.entry(id).attention = Attention::Woken;
            self.state.woken.push(self.entries, id);
        }
        is_news
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn conclude(&mut self, id: u32, phase: Phase) {
        self.entry(id).phase = phase;
        self.wake(id);
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn take_wakers(&mut self) -> Wakers {
        let is_any = self.state.has_woken();
        let wakers = [(); 2].map(|()| if is_any { self.tell_next() } else { None });
        Wakers { wakers, is_any, has_more: self.state.has_woken() }
    }

    /// Tells operations up to and including one that has a waker.
    fn tell_next(&mut self) -> Option<Waker> {
        loop {
            let id = self.state.woken.first()?;
            self.state.woken.remove(self.entries, id);
            self.state.told.push(self.entries, id);
            self.entry(id).attention = Attention::Told;
            if let Some(waker) = self.entry(id).waker.take() {
                return Some(waker);
            }
        }
    }

    /// Fills `indices` with places in the `wait_all` called `set` whose operations can go on, and returns how many.
    /// The others go to the back, so that the next call does not pass them again.
    pub(crate) fn take_woken(&mut self, set: usize, indices: &mut [usize]) -> usize {
        let mut len = 0;
        for list in [&mut self.state.told, &mut self.state.woken] {
            for _ in 0..list.len() {
                let (Some(id), Some(index)) = (list.first(), indices.get_mut(len)) else { break };
                let place = &mut self.entries[id as usize].place;
                if place.set == set {
                    (*index, *place, len) = (place.index, Place::NONE, len + 1);
                }
                if list.len() > 1 {
                    list.remove(self.entries, id);
                    list.push(self.entries, id);
                }
            }
        }
        len
    }
}

/// Operations that wait for something other than a message.
impl Table<'_> {
    /// `phase` and `what` say what for.
    pub(crate) fn begin_wait(&mut self, phase: Phase, what: u64) -> Result<u32, Fault> {
        let id = self.occupy(phase)?;
        (self.entry(id).done, self.entry(id).peer) = (what, super::ANY);
        self.state.waits.push(self.entries, id);
        Ok(id)
    }

    /// The wait after `id`, or the first.
    pub(crate) fn next_wait(&self, id: Option<u32>) -> Option<u32> {
        id.map_or(self.state.waits.first(), |id| List::<QUEUE>::after(self.entries, id))
    }

    pub(crate) fn put_first(&mut self, id: u32) {
        self.state.waits.remove(self.entries, id);
        self.state.waits.push_front(self.entries, id);
    }

    pub(crate) fn end_wait(&mut self, id: u32) {
        self.withdraw_wait(id);
        self.conclude(id, Phase::Complete);
    }

    pub(super) fn withdraw_wait(&mut self, id: u32) {
        self.state.waits.remove(self.entries, id);
    }
}
