//! Between the engine and its windows and shared memories: their notes, and their tasks' waits.
//!
//! The rest of the engine reaches all this only through a function pointer that the first region
//! sets, so a program that opens none does not link it.

use core::any::Any;
use core::task::{Poll, ready};

use super::channel::{Body, Standing};
use super::list::{List, NIL, QUEUE};
use super::slot::Phase;
use super::{Caller, Condition, Machine, Ticket};
use crate::shared::tables::RegionEntry;
use crate::shared::{Halt, Key, Plan, Post, Region, Task};
use crate::wire::codec::Wire;
use crate::wire::frame::Frame;
use crate::wire::note::{Letter, NOTE_OVERHEAD, Name, Note, Refusal};
use crate::{Cause, Comm, Error, Instant, Limit, Rank, Result};

/// The longest payload of a note. It is handled whole, from the read buffer.
const LONGEST_PAYLOAD: usize = 8 << 10;

pub(super) enum Errand {
    /// This channel's read buffer starts with a note of `len` bytes.
    Read {
        channel: u32,
        len: usize,
    },
    Retry,
}

type Server = fn(&mut Machine<'_>, Errand) -> Result<(), Cause>;

pub(super) struct Notes {
    server: Option<Server>,
    pub(super) retry_at: Instant,
    /// A note has found no room since the last retry.
    pub(super) is_blocked: bool,
    /// A channel whose latest put waits for the next round, so that its flush can share the write.
    pub(super) lazy: Option<u32>,
    /// Counts the tasks that have begun since one last waited.
    streak: u8,
    pub(super) regions: u32,
}

impl Notes {
    pub(super) const NEW: Self = Self {
        server: None,
        retry_at: Instant::NEVER,
        is_blocked: false,
        lazy: None,
        streak: 0,
        regions: 0,
    };
}

/// What a region's task waits for.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    region: u32,
    key: Key,
}

impl Wait {
    pub(super) fn is_pause(self) -> bool {
        self.key == Key::Pause
    }
}

struct Postbox<'m, 'a> {
    machine: &'m mut Machine<'a>,
    region: u32,
}

impl Post for Postbox<'_, '_> {
    fn send(&mut self, to: Rank, letter: Letter, payload: &[u8]) -> Result<bool, Refusal> {
        self.machine.want(to.0).map_err(|_| Refusal::NoConnection)?;
        self.check(to)?;
        let is_sent = self.machine.peer(to.0).open_channel().is_some_and(|channel| {
            let mut header = [0; NOTE_OVERHEAD];
            let frame = Frame::Note { len: 0 }.encode(&mut header);
            let len = letter.encode(&mut header[frame..]);
            Frame::Note { len: (len + payload.len()) as u16 }.encode(&mut header);
            let is_sent = self.machine.pipe(channel).put_bytes(&header[..frame + len], payload);
            let due = match letter.note {
                Note::Put { .. } if is_sent => {
                    self.machine.state.notes.lazy.replace(channel).filter(|&other| other != channel)
                }
                _ => Some(channel),
            };
            due.into_iter().for_each(|channel| self.machine.mark_dirty(channel));
            is_sent
        });
        self.machine.state.notes.is_blocked |= !is_sent;
        Ok(is_sent)
    }

    fn check(&self, rank: Rank) -> Result<(), Refusal> {
        match self.machine.peers[rank.index()].standing {
            Standing::Lost(cause) => Err(Refusal::Lost { rank, cause }),
            _ => Ok(()),
        }
    }

    fn wake(&mut self, key: Key) {
        let wait = Wait { region: self.region, key };
        self.machine.end_waits(&|other| other == wait);
    }

    /// The hint is the entry of the next in line, unless that has gone since.
    fn wake_first(&mut self, key: Key, hint: &mut u32) -> bool {
        let (machine, wait) = (&mut *self.machine, Wait { region: self.region, key });
        let is_in_line = |id: &u32| machine.wait_of(*id) == Some(wait);
        let start = Some(*hint).filter(is_in_line).or(machine.state.watchers.first());
        let watchers = core::iter::successors(start, |&id| List::<QUEUE>::after(machine.slots, id));
        let mut line = watchers.filter(is_in_line);
        let Some(first) = line.next() else { return false };
        *hint = line.next().unwrap_or(NIL);
        machine.end_wait(first);
        true
    }

    fn now(&mut self) -> Instant {
        self.machine.now()
    }

    fn retry_at(&mut self, at: Instant) {
        let notes = &mut self.machine.state.notes;
        notes.retry_at = notes.retry_at.min(at);
    }
}

/// What the rest of the engine calls.
impl Machine<'_> {
    pub(super) fn on_note(&mut self, channel: u32, len: u16) -> Result<(), Cause> {
        self.channel(channel).body = Body::Note { len };
        if usize::from(len) > self.layout.read { Err(Cause::Garbled) } else { Ok(()) }
    }

    pub(super) fn serve(&mut self, errand: Errand) -> Result<(), Cause> {
        self.state.notes.server.ok_or(Cause::Garbled)?(self, errand)
    }

    pub(super) fn retry_regions_soon(&mut self) {
        if self.state.notes.server.is_some() {
            self.state.notes.retry_at = Instant::ZERO;
        }
    }

    /// For each task that waits: whether for a lock, and for which rank if that is known.
    #[doc(hidden)]
    pub fn region_waits(&mut self, each: &mut dyn FnMut(Option<u32>, Option<Rank>)) {
        for id in self.slot_ids() {
            if let Some(Wait { region, key }) = self.wait_of(id) {
                let rank = self.with_region(region as usize, |region, _| region.awaited(key));
                each(if let Key::Lock(lock) = key { Some(lock) } else { None }, rank.flatten());
            }
        }
    }
}

impl Machine<'_> {
    fn run_errand(&mut self, errand: Errand) -> Result<(), Cause> {
        let Errand::Read { channel, len } = errand else {
            (self.state.notes.retry_at, self.state.notes.is_blocked) = (Instant::NEVER, false);
            for index in 0..self.regions.as_ref().map_or(0, |regions| regions.bound()) {
                self.with_region(index, |region, post| region.retry(post));
            }
            self.end_waits(&|wait| wait.key.ends_with_retry());
            return Ok(());
        };
        let peer = Rank(self.channel(channel).peer);
        let (letter, start) =
            Letter::decode(&self.pipe(channel).buffered()[..len]).map_err(|_| Cause::Garbled)?;
        // What was cancelled may be answered after its region has been closed.
        let Some(index) = self.find_region(letter.region) else { return Ok(()) };
        let outcome = self.lend_region(index, |region, machine| {
            region.absorb(peer, letter, &machine.pipe(channel).buffered()[start..len])?;
            region.act(&mut Postbox { machine, region: index as u32 }, letter)
        });
        outcome.unwrap_or(Ok(()))
    }

    fn find_region(&mut self, name: Name) -> Option<usize> {
        let regions = self.regions.as_mut()?;
        (0..regions.bound())
            .find(|&index| regions.tables(index).is_some_and(|t| t.entry.name == name))
    }

    fn lend_region<R>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Region<'_>, &mut Self) -> R,
    ) -> Option<R> {
        let regions = self.regions.take()?;
        let result = regions.tables(index).map(|tables| action(&mut Region::new(tables), self));
        self.regions = Some(regions);
        result
    }

    pub(crate) fn with_region<R>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Region<'_>, &mut dyn Post) -> R,
    ) -> Option<R> {
        self.lend_region(index, |region, machine| {
            action(region, &mut Postbox { machine, region: index as u32 })
        })
    }

    fn wait_of(&self, id: u32) -> Option<Wait> {
        match self.slots.get(id as usize)?.phase {
            Phase::Watching(Condition::Region(wait)) => Some(wait),
            _ => None,
        }
    }

    fn end_wait(&mut self, id: u32) {
        self.state.watchers.remove(self.slots, id);
        self.conclude(id, Phase::Complete);
    }

    /// Ends the waits that `picks`, of those that are in no line. They all come before any that is.
    fn end_waits(&mut self, picks: &dyn Fn(Wait) -> bool) {
        let mut next = self.state.watchers.first();
        while let Some(id) = next {
            next = List::<QUEUE>::after(self.slots, id);
            match self.wait_of(id) {
                Some(wait) if wait.key.is_queue() => return,
                Some(wait) if picks(wait) => self.end_wait(id),
                _ => {}
            }
        }
    }

    /// The longest payload that this rank's buffers take.
    pub(crate) fn note_room(&self) -> usize {
        (self.layout.read.min(self.layout.write) - NOTE_OVERHEAD).min(LONGEST_PAYLOAD)
    }

    /// Makes this rank's part of the region that `comm`'s next collective opens, and serves it from now on.
    pub(crate) fn open_region(
        &mut self,
        comm: &Comm<'_>,
        plan: Plan,
        mapping: Option<&mut dyn Any>,
    ) -> Result<usize> {
        self.state.notes.server = Some(|machine, errand| machine.run_errand(errand));
        let name = Name { context: comm.context, number: self.next_collective(comm.context) };
        // An opening that failed before it had its number has left this.
        if let Some(stale) = self.find_region(name) {
            self.free_region(stale);
        }
        let (entry, needs) = (RegionEntry::new(name, plan, comm.rank), plan.needs(comm.size()));
        let regions = self.regions.as_mut().ok_or(Limit::Regions);
        let index = regions.and_then(|regions| regions.claim(entry, &needs, mapping));
        let index = index.map_err(Error::Exhausted)?;
        self.with_region(index, |region, _| region.seat(&|rank| comm.in_job(rank)));
        self.state.notes.regions += 1;
        Ok(index)
    }

    pub(crate) fn free_region(&mut self, index: usize) {
        self.regions.iter_mut().for_each(|regions| regions.free(index));
        self.state.notes.regions -= 1;
        // The waits of operations that were leaked must not take the next tenant's turns.
        for id in self.slot_ids() {
            if self.wait_of(id).is_some_and(|wait| wait.region == index as u32) {
                self.end_wait(id);
            }
        }
    }

    /// One poll of a task.
    pub(crate) fn advance_task(
        &mut self,
        (index, task): (usize, &mut Task),
        buffers: (&[u8], &mut [u8]),
        ticket: &mut Ticket,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let outcome = self.step_task((index, task), buffers, ticket, caller);
        if matches!(outcome, Poll::Ready(Err(_))) {
            self.abandon_task(index, task, ticket);
        }
        outcome
    }

    fn step_task(
        &mut self,
        (index, task): (usize, &mut Task),
        buffers: (&[u8], &mut [u8]),
        ticket: &mut Ticket,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let wait = |key| Wait { region: index as u32, key };
        let pausing = Condition::Region(wait(Key::Pause));
        match *ticket {
            Ticket::Finished => return Poll::Ready(Err(crate::operation::FINISHED)),
            Ticket::Started(id) if self.slot(id).phase == Phase::Watching(pausing) => {
                self.cancel(id)
            }
            // A wait that has begun keeps its own condition.
            Ticket::Started(_) => ready!(self.watch(ticket, pausing, caller))?,
            Ticket::Unstarted => {
                self.state.notes.streak = self.state.notes.streak.wrapping_add(1);
                // A loop that waits for a value to change must let others run, who may change it.
                if self.state.notes.streak == 0 {
                    return self.begin_wait(ticket, wait(Key::Pause), caller);
                }
            }
        }
        *ticket = Ticket::Finished;
        let step = self.with_region(index, |region, post| task.step(region, post, buffers));
        match step.unwrap_or(Err(Halt::Fail(crate::operation::FINISHED))) {
            Ok(()) => Poll::Ready(Ok(())),
            Err(Halt::Fail(error)) => Poll::Ready(Err(error)),
            Err(Halt::Wait(key)) => self.begin_wait(ticket, wait(key), caller),
        }
    }

    fn begin_wait(
        &mut self,
        ticket: &mut Ticket,
        wait: Wait,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        (self.state.notes.streak, *ticket) = (0, Ticket::Unstarted);
        let outcome = self.watch(ticket, Condition::Region(wait), caller);
        match *ticket {
            Ticket::Started(id) if wait.is_pause() => self.wake_later(id),
            Ticket::Started(id) if !wait.key.is_queue() => {
                // So that it is found at once, however long the lines are.
                self.state.watchers.remove(self.slots, id);
                self.state.watchers.push_front(self.slots, id);
            }
            _ => {}
        }
        outcome
    }

    pub(crate) fn abandon_task(&mut self, index: usize, task: &mut Task, ticket: &mut Ticket) {
        if let Ticket::Started(id) = core::mem::replace(ticket, Ticket::Finished) {
            self.cancel(id);
        }
        self.with_region(index, |region, post| task.abandon(region, post));
    }
}
