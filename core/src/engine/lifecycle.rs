//! An operation's entry, from its first poll to its last: waking, failing and cancelling.

use core::task::{Poll, Waker};

use super::channel::{Body, LOOPBACK, Standing};
use super::list::{ATTENTION, List, NIL, QUEUE};
use super::slot::{Attention, Debt, Fault, Phase};
use super::{Blame, Machine, OperationEntry};
use crate::wire::frame::Handle;
use crate::{Error, Limit, Rank, Result};

/// An operation's claim on the engine.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ticket {
    #[default]
    Unstarted,
    Started(u32),
    Finished,
}

/// A place in a `wait_all`, so that it need poll only the operations that were woken.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// The address of its slice.
    pub id: usize,
    pub index: usize,
}

impl Group {
    pub(crate) const NONE: Self = Self { id: 0, index: 0 };
}

/// Who is polling.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub waker: &'a Waker,
    pub group: Group,
    /// The program will see whether this operation ends before or after another.
    pub racing: bool,
}

impl<'a> Caller<'a> {
    #[doc(hidden)]
    pub fn new(waker: &'a Waker) -> Self {
        Self { waker, group: Group::NONE, racing: false }
    }
}

/// Wakers that have left the engine, to be called outside its lock.
#[must_use]
pub(crate) struct Wakers(heapless::Vec<Waker, 2, u8>);

impl Wakers {
    #[inline]
    pub(crate) fn wake(mut self, mut more: impl FnMut() -> Self) {
        loop {
            let was_full = self.0.is_full();
            while let Some(waker) = self.0.pop() {
                waker.wake();
            }
            if !was_full {
                return;
            }
            self = more();
        }
    }
}

impl Machine<'_> {
    pub(super) fn slot(&mut self, id: u32) -> &mut OperationEntry {
        &mut self.slots[id as usize]
    }

    /// Every entry that has ever been in use.
    pub(super) fn slot_ids(&self) -> core::ops::Range<u32> {
        0..self.state.unused
    }

    /// The operation with `peer` that `handle` names, unless it is gone.
    pub(super) fn resolve(&self, handle: Handle, peer: u32) -> Option<u32> {
        let slot = self.slots[..self.state.unused as usize].get(handle.slot as usize)?;
        (slot.handle(handle.slot) == handle && slot.peer == peer).then_some(handle.slot)
    }

    pub(super) fn occupy(&mut self) -> Result<u32> {
        let id = match self.state.free {
            NIL if self.state.unused as usize == self.slots.len() => {
                return Err(Error::Exhausted(Limit::Operations));
            }
            NIL => {
                self.state.unused += 1;
                self.state.unused - 1
            }
            id => {
                self.state.free = self.slot(id).links[QUEUE].next;
                id
            }
        };
        self.state.serial += 1;
        *self.slot(id) = OperationEntry { serial: self.state.serial, ..OperationEntry::EMPTY };
        Ok(id)
    }

    /// One poll of an operation. `start` gives its entry, or nothing if it is already complete;
    /// `advance` moves it on; `outcome` reads the result from an entry that has one.
    #[inline]
    pub(super) fn poll_slot<T>(
        &mut self,
        ticket: &mut Ticket,
        caller: Caller<'_>,
        start: impl FnOnce(&mut Self) -> Result<u32>,
        advance: impl FnOnce(&mut Self, u32),
        outcome: impl FnOnce(&OperationEntry) -> T,
    ) -> Poll<Result<T>> {
        let id = match core::mem::replace(ticket, Ticket::Finished) {
            Ticket::Unstarted => start(self)?,
            Ticket::Started(id) => id,
            Ticket::Finished => return Poll::Ready(Err(crate::operation::FINISHED)),
        };
        self.attend(id);
        advance(self, id);
        let slot = self.slot(id);
        let result = match slot.phase {
            Phase::Complete | Phase::Seen | Phase::Missed => Ok(outcome(slot)),
            Phase::Failed(fault) => Err(self.report(self.explain(id, fault))),
            _ => {
                match &mut slot.waker {
                    Some(waker) => waker.clone_from(caller.waker),
                    none => *none = Some(caller.waker.clone()),
                }
                slot.group = caller.group;
                *ticket = Ticket::Started(id);
                return Poll::Pending;
            }
        };
        self.release(id);
        Poll::Ready(result)
    }

    fn explain(&self, id: u32, fault: Fault) -> Error {
        let slot = &self.slots[id as usize];
        let rank = Rank(slot.peer);
        match fault {
            Fault::Lost(cause) => Error::Lost { rank, cause },
            Fault::Finished => Error::Finished { rank },
            Fault::Shrinking => Error::Shrinking { rank },
            Fault::NoRoom => Error::Exhausted(Limit::Connections),
            Fault::NoSender => Error::NoSender,
            Fault::Cancelled => Error::Cancelled { rank },
            Fault::Neglected { rank } => Error::Neglected { rank: Rank(rank) },
            Fault::Spoiled => {
                self.spoilage(slot.envelope.context).unwrap_or(Error::Cancelled { rank })
            }
        }
    }

    /// The operation is being polled, or is gone.
    fn attend(&mut self, id: u32) {
        let slot = self.slot(id);
        (slot.unpolled, slot.nudged) = (0, false);
        match core::mem::replace(&mut slot.attention, Attention::None) {
            Attention::None => {}
            Attention::Woken => self.state.woken.remove(self.slots, id),
            Attention::Told => self.state.told.remove(self.slots, id),
        }
    }

    /// The operation can go on.
    pub(super) fn wake(&mut self, id: u32) {
        let slot = self.slot(id);
        slot.nudged = false;
        if slot.attention == Attention::None {
            slot.attention = Attention::Woken;
            self.state.woken.push(self.slots, id);
            self.state.stirred = true;
        }
    }

    /// It can go on, but not in this poll, so that a loop of such lets the executor's other tasks run.
    pub(super) fn wake_later(&mut self, id: u32) {
        let stirred = self.state.stirred;
        self.wake(id);
        self.state.stirred = stirred;
    }

    #[inline]
    pub(crate) fn take_wakers(&mut self) -> Wakers {
        if self.state.woken.first().is_none() {
            Wakers(heapless::Vec::new())
        } else {
            self.tell_woken()
        }
    }

    fn tell_woken(&mut self) -> Wakers {
        let mut wakers = heapless::Vec::<Waker, 2, u8>::new();
        while let Some(id) = self.state.woken.first().filter(|_| !wakers.is_full()) {
            self.state.woken.remove(self.slots, id);
            self.state.told.push(self.slots, id);
            self.state.roused = true;
            let slot = self.slot(id);
            slot.attention = Attention::Told;
            let is_new = |waker: &Waker| !wakers.iter().any(|taken| taken.will_wake(waker));
            let waker = slot.waker.take().filter(is_new);
            wakers.extend(waker);
        }
        Wakers(wakers)
    }

    /// Fills `indices` with places in the `wait_all` called `group` whose operations can go on,
    /// and returns how many.
    pub(crate) fn take_woken(&mut self, group: usize, indices: &mut [usize]) -> usize {
        let mut len = 0;
        for list in [self.state.told, self.state.woken] {
            let mut next = list.first();
            while let Some(id) = next {
                let place = &mut self.slots[id as usize].group;
                if place.id == group {
                    let Some(index) = indices.get_mut(len) else { return len };
                    (*index, *place, len) = (place.index, Group::NONE, len + 1);
                }
                next = List::<ATTENTION>::after(self.slots, id);
            }
        }
        len
    }

    pub(super) fn conclude(&mut self, id: u32, phase: Phase) {
        self.slot(id).phase = phase;
        self.wake(id);
    }

    pub(super) fn fail(&mut self, id: u32, fault: Fault) {
        self.withdraw(id);
        self.conclude(id, Phase::Failed(fault));
    }

    /// Fails every operation that `test` picks, of those that wait for a peer.
    pub(super) fn fail_all(&mut self, fault: Fault, test: &dyn Fn(&OperationEntry) -> bool) {
        for id in self.slot_ids() {
            if self.slot(id).is_waiting() && test(self.slot(id)) {
                self.fail(id, fault);
            }
        }
    }

    /// The operation has been dropped.
    pub(crate) fn cancel(&mut self, id: u32) {
        if self.slot(id).is_waiting() && !matches!(self.slot(id).phase, Phase::Posted(_)) {
            self.note_fault(Blame::Own);
        }
        let is_to_self = self.slot(id).peer == self.state.rank;
        self.withdraw(id);
        self.release(id);
        if is_to_self {
            // The next receive must not be matched with what is already cancelled.
            self.flush();
            self.read_frames(LOOPBACK);
        }
    }

    /// Takes the operation out of its list and out of its transfer, and tells the peer if it knows
    /// of it. The caller sets the next phase.
    fn withdraw(&mut self, id: u32) {
        let OperationEntry { phase, peer, .. } = *self.slot(id);
        match phase {
            Phase::Watching(_) => self.state.watchers.remove(self.slots, id),
            Phase::Posted(_) => self.state.posted.remove(self.slots, id),
            Phase::Fresh | Phase::Declined | Phase::Offered | Phase::Streaming { .. } => {
                if self.detach_send(id) {
                    self.owe(id, Debt::Abort);
                }
            }
            Phase::Stored { record } => self.put_back(peer, record),
            Phase::Pulling => {
                let channel = self.peer(peer).channel;
                if let Body::Data { slot, left } = self.channel(channel).body
                    && slot == id
                {
                    self.channel(channel).body = Body::Skip { left };
                    self.mark_readable(channel);
                }
                self.owe(id, Debt::Stop);
            }
            Phase::Free | Phase::Complete | Phase::Seen | Phase::Missed | Phase::Failed(_) => {}
        }
    }

    /// Notes a frame for the operation's peer, in place of any that it is still owed.
    pub(super) fn owe(&mut self, id: u32, debt: Debt) {
        let peer = self.peers[self.slots[id as usize].peer as usize];
        if peer.standing == Standing::Open {
            if self.slot(id).debt.replace(debt).is_none() {
                self.channels[peer.channel as usize].outbox.push(self.slots, id);
            }
            self.mark_dirty(peer.channel);
        }
    }

    /// The operation's debt has been paid, or its peer is gone.
    pub(super) fn discharge(&mut self, channel: u32, id: u32) {
        self.channels[channel as usize].outbox.remove(self.slots, id);
        self.slot(id).debt = None;
        if self.slot(id).orphan {
            self.release(id);
        }
    }

    fn release(&mut self, id: u32) {
        self.attend(id);
        self.state.receives -= u32::from(core::mem::take(&mut self.slot(id).is_receive));
        let free = self.state.free;
        let slot = self.slot(id);
        (slot.phase, slot.waker, slot.orphan) = (Phase::Free, None, slot.debt.is_some());
        if !slot.orphan {
            (slot.links[QUEUE].next, slot.peer) = (free, NIL);
            self.state.free = id;
        }
    }
}
