//! Serving windows and shared memories: their one-sided messages, and their tasks' waits.

use core::any::Any;

use super::Service;
use crate::connection::READ_AHEAD;
use crate::matching::{Fault, Matching, OperationEntry, Phase};
use crate::peers::Change;
use crate::region::tables::{RegionEntry, Regions};
#[cfg(feature = "std")]
use crate::region::window::{Exposure, Nearby};
use crate::region::{Halt, Key, Plan, Region, RegionIo, Task};
use crate::vocabulary::{Cause, Error, FINISHED, Instant, Limit, Rank, Result};
use crate::wire::codec::Wire;
use crate::wire::frame::{Code, SLACK};
use crate::wire::one_sided::{Header, MESSAGE_OVERHEAD, Message, Name, Refusal};

/// The longest payload of a one-sided message. It is handled whole, where it lies.
const LONGEST_PAYLOAD: usize = 8 << 10;

pub(crate) struct State {
    pub(crate) retry_at: Instant,
    /// A message has found no room since the last retry.
    is_blocked: bool,
    /// A channel whose latest put waits for the next round, so that its flush can share the write.
    pub(crate) lazy: Option<u32>,
    /// Counts the tasks that have begun since one last waited.
    streak: u8,
    regions: u32,
    /// Those of them whose plans say so.
    pub(crate) urgent: u32,
}

impl State {
    pub(crate) const NEW: Self = Self {
        retry_at: Instant::NEVER,
        is_blocked: false,
        lazy: None,
        streak: 0,
        regions: 0,
        urgent: 0,
    };
}

/// What a region's task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub(crate) region: usize,
    pub(crate) key: Key,
}

impl Wait {
    /// As an entry keeps it.
    fn packed(self) -> u64 {
        let (kind, number) = match self.key {
            Key::Pause => (0, 0),
            Key::Later => (1, 0),
            Key::Cache => (2, 0),
            Key::Grant => (3, 0),
            Key::Turn(member) => (4, member),
            Key::Answer(member) => (5, member),
            Key::Lock(lock) => (6, lock),
        };
        (self.region as u64) << 35 | kind << 32 | u64::from(number)
    }

    pub(crate) fn of(entry: &OperationEntry) -> Option<Self> {
        let (region, number) = ((entry.done >> 35) as usize, entry.done as u32);
        let keys = [
            Key::Pause,
            Key::Later,
            Key::Cache,
            Key::Grant,
            Key::Turn(number),
            Key::Answer(number),
            Key::Lock(number),
        ];
        let key =
            keys.get((entry.done >> 32 & 7) as usize).filter(|_| entry.phase == Phase::Region)?;
        Some(Self { region, key: *key })
    }
}

pub(crate) struct OneSided<'m, 'a> {
    pub(crate) io: EngineIo<'m, 'a>,
    pub(crate) regions: Option<&'m mut (dyn Regions + 'a)>,
}

/// All that one region sees.
pub(crate) struct EngineIo<'m, 'a> {
    pub(crate) state: &'m mut State,
    pub(crate) below: &'m mut Matching<'a>,
    pub(crate) region: usize,
}

impl RegionIo for EngineIo<'_, '_> {
    fn send(&mut self, to: Rank, header: Header, payload: &[u8]) -> Result<bool, Refusal> {
        let is_sent = self.channel(to)?.is_some_and(|channel| {
            let mut encoded = [0; MESSAGE_OVERHEAD];
            let len = header.encode(&mut encoded);
            let is_sent = self.below.peers.connection(channel).put_for_service(
                Code::OneSided,
                &encoded[..len],
                payload,
            );
            let due = match header.message {
                Message::Put { .. } if is_sent => {
                    self.state.lazy.replace(channel).filter(|&other| other != channel)
                }
                _ => Some(channel),
            };
            due.into_iter().for_each(|channel| self.below.peers.mark_dirty(channel));
            is_sent
        });
        self.state.is_blocked |= !is_sent;
        Ok(is_sent)
    }

    #[cfg(feature = "std")]
    fn connect(&mut self, to: Rank) -> Result<bool, Refusal> {
        let is_open = self.channel(to)?.is_some();
        self.state.is_blocked |= !is_open;
        Ok(is_open)
    }

    fn check(&self, rank: Rank) -> Result<(), Refusal> {
        let loss = self.below.peers.table[rank.index()].loss();
        loss.map_or(Ok(()), |cause| Err(Refusal::Lost { rank, cause }))
    }

    fn dismiss(&mut self, rank: Rank, cause: Cause) {
        let peers = &mut self.below.peers;
        peers
            .peer(rank.0)
            .open_channel()
            .into_iter()
            .for_each(|channel| peers.drop_channel(channel, cause));
    }

    fn wake(&mut self, key: Key) {
        let wait = Wait { region: self.region, key };
        self.end_waits(&|other| other == wait);
    }

    /// The hint is the entry of the next in line, unless that has gone since.
    fn wake_first(&mut self, key: Key, hint: &mut u32) -> bool {
        let (table, wait) = (&self.below.table, Wait { region: self.region, key });
        let is_in_line = |&id: &u32| {
            table.ids().contains(&id) && Wait::of(&table.entries[id as usize]) == Some(wait)
        };
        let start = Some(*hint).filter(is_in_line).or(table.next_wait(None));
        let mut wait_queue =
            core::iter::successors(start, |&id| table.next_wait(Some(id))).filter(is_in_line);
        let Some(first) = wait_queue.next() else { return false };
        *hint = wait_queue.next().unwrap_or(u32::MAX);
        self.below.table.end_wait(first);
        true
    }

    fn now(&mut self) -> Instant {
        self.below.peers.link.now()
    }

    fn retry_at(&mut self, at: Instant) {
        self.state.retry_at = self.state.retry_at.min(at);
    }
}

impl EngineIo<'_, '_> {
    /// Dials that rank, if it has to.
    #[inline]
    fn channel(&mut self, to: Rank) -> Result<Option<u32>, Refusal> {
        if !self.below.peers.want(to.0) {
            return Err(Refusal::NoConnection);
        }
        self.check(to).map(|()| self.below.peers.peer(to.0).open_channel())
    }

    /// Ends the waits that `picks`, of those that are in no wait queue. They all come before any that is.
    fn end_waits(&mut self, picks: &dyn Fn(Wait) -> bool) {
        let table = &mut self.below.table;
        let mut next = table.next_wait(None);
        while let Some(id) = next {
            next = table.next_wait(next);
            match Wait::of(table.entry(id)) {
                Some(wait) if wait.key.is_queue() => return,
                Some(wait) if picks(wait) => table.end_wait(id),
                _ => {}
            }
        }
    }
}

impl Service for OneSided<'_, '_> {
    fn on_frame(&mut self, channel: u32, len: usize) -> Result<(), Cause> {
        let peers = &mut self.io.below.peers;
        peers.state.has_activity = true;
        let (peer, mut connection) = (Rank(peers.channel(channel).peer), peers.connection(channel));
        let bytes = connection.input().get(..len).ok_or(Cause::Garbled)?;
        let (header, start) = Header::decode(bytes).or(Err(Cause::Garbled))?;
        // What was cancelled may be answered after its region has been closed.
        let found = self.regions.as_deref_mut().and_then(|regions| {
            let index = find(regions, header.region)?;
            Some((index, Region::new(regions.tables(index)?)))
        });
        let Some((index, mut region)) = found else {
            connection.consume(len);
            if let Message::Dropped { manager: from, round } = header.message {
                let message = Message::Verdict { round, is_free: true };
                let _ = self.io.send(peer, Header { from, message, ..header }, &[]);
            }
            return Ok(());
        };
        region.absorb(peer, header, &bytes[start..])?;
        connection.consume(len);
        self.io.region = index;
        let outcome = region.act(&mut self.io, header);
        if region.state.release.is_over {
            self.free(index);
        }
        outcome
    }

    fn on_change(&mut self, _: u32, change: Change) {
        if change.has(Change::LOST) {
            self.io.state.retry_at = Instant::ZERO;
        }
    }

    fn on_written(&mut self, channel: u32) {
        if self.io.state.is_blocked && self.io.below.peers.channel(channel).stream.has_room() {
            self.io.state.retry_at = Instant::ZERO;
        }
    }

    fn on_timer(&mut self, now: Instant) {
        if now < self.io.state.retry_at {
            return;
        }
        (self.io.state.retry_at, self.io.state.is_blocked) = (Instant::NEVER, false);
        for index in 0..self.regions.as_ref().map_or(0, |regions| regions.bound()) {
            self.with_region(index, |region, io| region.retry(io));
        }
        self.io.end_waits(&|wait| wait.key.ends_with_retry());
    }
}

fn find(regions: &mut dyn Regions, name: Name) -> Option<usize> {
    (0..regions.bound())
        .find(|&index| regions.tables(index).is_some_and(|it| it.entry.name == name))
}

/// What a program's operations call.
impl OneSided<'_, '_> {
    pub(crate) fn with_region<R>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Region<'_>, &mut dyn RegionIo) -> R,
    ) -> Option<R> {
        self.io.region = index;
        let mut region = Region::new(self.regions.as_deref_mut()?.tables(index)?);
        let result = action(&mut region, &mut self.io);
        if region.state.release.is_over {
            self.free(index);
        }
        Some(result)
    }

    /// The first region that has been dropped, from this index on.
    pub(crate) fn next_dropped(&mut self, first: usize) -> Option<usize> {
        let regions = self.regions.as_deref_mut()?;
        (first..regions.bound())
            .find(|&index| regions.tables(index).is_some_and(|it| it.entry.release.is_dropped))
    }

    /// Every member has made its part.
    pub(crate) fn learn(&mut self, index: usize, reports: &[[u64; 2]]) {
        let peers = &self.io.below.peers;
        if let Some(tables) = self.regions.as_deref_mut().and_then(|regions| regions.tables(index))
        {
            let host = peers.link.host(Rank(peers.state.me.identity.rank));
            Region::new(tables).learn(reports, &|rank| peers.link.host(rank) == host);
        }
    }

    /// A window that the ranks of this host can map, if the link has that ability and its elements are within words.
    #[cfg(feature = "std")]
    fn share(&self, (name, plan): (Name, Plan), members: (usize, usize)) -> Option<Exposure> {
        let (peers, suits) =
            (&self.io.below.peers, plan.mode.is_none() && 8usize.is_multiple_of(plan.width));
        let mapper = peers.link.mapper(plan.must_be_shared).filter(|_| suits && !plan.is_mapped)?;
        let name = std::format!(
            "convoke-{:x}-{}-{}",
            peers.state.me.identity.run,
            name.context.0,
            name.number
        );
        Some(Exposure::Nearby(Nearby::new(mapper, name, plan, members)?.into()))
    }

    /// The longest payload that this rank's buffers take.
    pub(crate) fn room(&self) -> usize {
        let [read, write] = self.io.below.peers.buffers;
        ((read.min(write) as usize - SLACK).min(READ_AHEAD) - MESSAGE_OVERHEAD).min(LONGEST_PAYLOAD)
    }

    /// Makes this rank's part of a region, and serves it from now on. It is member `me` of `size`, and `in_job` gives
    /// each member's rank in the job.
    pub(crate) fn open(
        &mut self,
        (name, plan): (Name, Plan),
        (me, size, in_job): (Rank, usize, &dyn Fn(Rank) -> Rank),
        mapping: Option<&mut dyn Any>,
    ) -> Result<usize> {
        // An opening that failed before it had its number has left this.
        if let Some(stale) = self.regions.as_deref_mut().and_then(|regions| find(regions, name)) {
            self.free(stale);
        }
        #[cfg(feature = "std")]
        let shared = &mut self.share((name, plan), (me.index(), size));
        #[cfg(feature = "std")]
        let (plan, mapping) = match shared {
            Some(_) => (Plan { is_mapped: true, ..plan }, Some(shared as _)),
            None => (plan, mapping),
        };
        let (regions, entry) =
            (self.regions.as_mut().ok_or(Limit::Regions), RegionEntry::new(name, plan, me));
        let index = regions
            .and_then(|regions| regions.claim(entry, &plan.needs(size), mapping))
            .map_err(Error::Exhausted)?;
        self.with_region(index, |region, _| region.set_job_ranks(in_job));
        (self.io.state.regions, self.io.below.peers.state.is_serving) =
            (self.io.state.regions + 1, true);
        self.io.state.urgent += u32::from(plan.is_urgent);
        Ok(index)
    }

    pub(crate) fn free(&mut self, index: usize) {
        let Some(regions) = self.regions.as_deref_mut() else { return };
        self.io.state.urgent -=
            u32::from(regions.tables(index).is_some_and(|it| it.entry.plan.is_urgent));
        regions.free(index);
        self.io.state.regions -= 1;
        self.io.below.peers.state.is_serving = self.io.state.regions > 0;
        // The waits of operations that were leaked must not take the next region's turns.
        let table = &mut self.io.below.table;
        for id in table.ids() {
            if Wait::of(table.entry(id)).is_some_and(|wait| wait.region == index) {
                table.end_wait(id);
            }
        }
    }

    /// One poll of a task, which may have the entry `wait`. Gives the entry in which it waits on, or none if it is done.
    pub(crate) fn advance(
        &mut self,
        (index, task): (usize, &mut Task),
        buffers: (&[u8], &mut [u8]),
        wait: Option<u32>,
    ) -> Result<Option<u32>> {
        let (state, below) = (&mut *self.io.state, &mut *self.io.below);
        let mut must_pause = false;
        match wait.map(|id| (id, Wait::of(below.entry(id)))) {
            Some((id, Some(wait))) if wait.key != Key::Pause => {
                below.table.attend(id);
                return Ok(Some(id));
            }
            Some((id, _)) => below.cancel(id),
            None => {
                // A loop that waits for a value to change must let others run, who may change it.
                state.streak = state.streak.wrapping_add(1);
                must_pause = state.streak == 0 || core::mem::take(&mut task.must_pause);
            }
        }
        let step = match must_pause {
            true => Some(Err(Halt::Wait(Key::Pause))),
            false => self.with_region(index, |region, io| task.step(region, io, buffers)),
        };
        let outcome = match step.unwrap_or(Err(Halt::Fail(FINISHED))) {
            Ok(()) => Ok(None),
            Err(Halt::Fail(error)) => Err(error),
            Err(Halt::Wait(key)) => self
                .begin_wait(Wait { region: index, key })
                .map(Some)
                .or(Err(Error::Exhausted(Limit::Operations))),
        };
        if outcome.is_err() {
            self.abandon(index, task, None);
        }
        outcome
    }

    fn begin_wait(&mut self, wait: Wait) -> Result<u32, Fault> {
        let table = &mut self.io.below.table;
        let id = table.begin_wait(Phase::Region, wait.packed())?;
        self.io.state.streak = 0;
        if wait.key == Key::Pause {
            table.wake_later(id);
        } else if !wait.key.is_queue() {
            // So that it is found at once, however long the lines are.
            table.put_first(id);
        }
        Ok(id)
    }

    pub(crate) fn abandon(&mut self, index: usize, task: &mut Task, wait: Option<u32>) {
        wait.into_iter().for_each(|id| self.io.below.cancel(id));
        self.with_region(index, |region, io| task.abandon(region, io));
    }
}
