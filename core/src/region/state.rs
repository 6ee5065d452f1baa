//! One rank's part of a window or a shared memory, and what it does with a message.
//!
//! No message is queued. Whatever is owed is a state, from which the message is made when there is room.

use super::cache::{CacheState, Frames, Recall};
use super::directory::PageRequest;
use super::release::Release;
use super::tables::{Exposure, FrameEntry, LockEntry, RegionTables};
use super::window::{Asking, LEAST_QUEUE, Owed};
use super::{Counters, Plan};
use crate::wire::frame::MIN_BUFFER;
use crate::wire::one_sided::{Header, MESSAGE_OVERHEAD, Message, Name, Refusal};
use crate::{Cause, Instant, Rank};

/// All that a region sees of the engine. Ranks are the job's.
pub(crate) trait RegionIo {
    /// Returns whether there was room. If not, the region is told to [retry](Region::retry) when
    /// there may be, as it is after a loss.
    fn send(&mut self, to: Rank, header: Header, payload: &[u8]) -> Result<bool, Refusal>;

    /// The same with nothing to send: returns whether there is a connection.
    #[cfg(feature = "std")]
    fn connect(&mut self, to: Rank) -> Result<bool, Refusal>;

    /// Fails if `rank` is lost.
    fn check(&self, rank: Rank) -> Result<(), Refusal>;

    /// Loses `rank`, which has broken the protocol.
    fn dismiss(&mut self, rank: Rank, cause: Cause);

    /// Wakes the tasks that wait for `key`, which is no wait queue's.
    fn wake(&mut self, key: Key);

    /// Wakes the first task in the wait queue for `key`, and returns whether there was one. `hint` is the
    /// engine's own, kept from the last such call.
    fn wake_first(&mut self, key: Key, hint: &mut u32) -> bool;

    fn now(&mut self) -> Instant;

    fn retry_at(&mut self, at: Instant);
}

/// What a task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// Nothing: it only lets others have a turn.
    Pause,
    /// Room to write, or a frame that is in use.
    Later,
    /// Its turn to send something to this member's window.
    Turn(u32),
    Answer(u32),
    /// Its turn to ask for a page.
    Cache,
    Grant,
    Lock(u32),
}

impl Key {
    /// Whether every retry ends the wait. The others would lose their places.
    pub(crate) fn ends_with_retry(self) -> bool {
        matches!(self, Self::Later | Self::Answer(_) | Self::Lock(_))
    }

    /// Whether many may be in line for it.
    pub(crate) fn is_queue(self) -> bool {
        matches!(self, Self::Turn(_) | Self::Cache)
    }
}

/// The tasks that wait for one thing that only one of them can have.
#[derive(Clone, Copy, Hash)]
pub(crate) struct WaitQueue {
    /// It is kept for a task that has been woken, or that waits for something else first.
    pub(crate) is_reserved: bool,
    pub(crate) may_have_waiters: bool,
    hint: u32,
}

impl WaitQueue {
    pub(crate) const EMPTY: Self = Self { is_reserved: false, may_have_waiters: false, hint: 0 };

    fn wake_first(&mut self, io: &mut dyn RegionIo, key: Key) -> bool {
        self.may_have_waiters = self.may_have_waiters && io.wake_first(key, &mut self.hint);
        self.may_have_waiters
    }
}

/// Room for a region, without its tables.
#[derive(Clone, Copy, Hash)]
pub struct RegionEntry {
    pub(crate) name: Name,
    pub(crate) plan: Plan,
    pub(crate) me: u32,
    /// The longest payload that every member's buffers take.
    pub(crate) chunk: usize,
    /// The bytes of the shortest of their queues.
    pub(crate) queue: usize,
    pub(crate) release: Release,
    pub(crate) cache: CacheState,
    pub(crate) counters: Counters,
}

impl RegionEntry {
    pub(crate) fn new(name: Name, plan: Plan, me: Rank) -> Self {
        // Requests can come before this rank has heard what the others have room for.
        let chunk = MIN_BUFFER - MESSAGE_OVERHEAD;
        let (cache, counters) = (CacheState::NEW, Counters::default());
        Self {
            name,
            plan,
            me: me.0,
            chunk,
            queue: LEAST_QUEUE,
            release: Release::HELD,
            cache,
            counters,
        }
    }

    pub(crate) fn send(
        &mut self,
        io: &mut dyn RegionIo,
        to: &MemberEntry,
        message: Message,
        payload: &[u8],
    ) -> Result<bool, Refusal> {
        let is_sent =
            io.send(to.rank, Header { region: self.name, from: self.me, message }, payload)?;
        self.counters.messages += u64::from(is_sent && !to.is_me && !message.is_piece());
        Ok(is_sent)
    }

    /// Sends what is left of `page` after `sent`, as the messages that `message` makes from an offset.
    /// Returns whether all has gone.
    pub(crate) fn send_page(
        &mut self,
        io: &mut dyn RegionIo,
        to: &MemberEntry,
        (page, sent): (&[u8], &mut u32),
        message: &dyn Fn(u32) -> Message,
    ) -> Result<bool, Refusal> {
        for piece in page[*sent as usize..].chunks(self.chunk) {
            if !self.send(io, to, message(*sent), piece)? {
                return Ok(false);
            }
            *sent += piece.len() as u32;
        }
        Ok(true)
    }
}

/// Room for one rank of a region.
#[derive(Clone, Copy, Hash)]
pub struct MemberEntry {
    /// In the job.
    pub(crate) rank: Rank,
    is_me: bool,
    /// Its loss has been acted on.
    is_lost: bool,
    pub(crate) has_dropped: bool,
    /// The elements of its window.
    pub(crate) len: u64,
    /// What we have asked of its window, and what we owe it from ours.
    pub(crate) asking: Asking,
    pub(crate) owed: Owed,
    /// Its one request for a page: if the page's home is here, and if we are to give up a copy. A recall from
    /// a home that it has lost may still be about when it makes the next.
    pub(crate) page_request: Option<PageRequest>,
    pub(crate) recalls: [Option<Recall>; 2],
}

impl MemberEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        rank: Rank(0),
        is_me: false,
        is_lost: false,
        has_dropped: false,
        len: 0,
        asking: Asking::NEW,
        owed: Owed::NOTHING,
        page_request: None,
        recalls: [None; 2],
    };
}

/// A region's parts, borrowed for one call.
pub(crate) struct Region<'a> {
    pub(crate) state: &'a mut RegionEntry,
    pub(crate) members: &'a mut [MemberEntry],
    pub(crate) locks: &'a mut [LockEntry],
    pub(crate) frames: &'a mut [FrameEntry],
    /// See [`Plan::parts`].
    pub(crate) memory: &'a mut [u8],
    pub(crate) side: &'a mut [u8],
    pub(crate) twins: &'a mut [u8],
    pub(crate) cache: Frames<'a>,
    pub(crate) queues: &'a mut [u8],
    pub(crate) exposure: Option<&'a mut Exposure>,
}

/// A message that no member that keeps to the protocol would send.
pub(crate) const GARBLED: Cause = Cause::Garbled;

pub(crate) fn require(holds: bool) -> Result<(), Cause> {
    if holds { Ok(()) } else { Err(GARBLED) }
}

/// The `len` bytes at `offset`, both of which a peer has named.
pub(crate) fn part(bytes: &mut [u8], offset: u64, len: usize) -> Result<&mut [u8], Cause> {
    let offset = usize::try_from(offset).ok();
    offset.and_then(|offset| bytes.get_mut(offset..)?.get_mut(..len)).ok_or(GARBLED)
}

impl<'a> Region<'a> {
    pub(crate) fn new(tables: RegionTables<'a>) -> Self {
        let RegionTables { entry: state, members, locks, frames, bytes, queues, mapping, exposure } =
            tables;
        let ([memory, side], page) = (state.plan.parts(members.len()), state.plan.unit);
        let (memory, bytes) = bytes.split_at_mut(memory);
        let (side, bytes) = bytes.split_at_mut(side);
        let (twins, bytes) =
            bytes.split_at_mut(usize::from(state.plan.has_twins()) * frames.len() * page);
        let cache = mapping.map_or(Frames::Plain { bytes, page }, Frames::Mapped);
        Self { state, members, locks, frames, memory, side, twins, cache, queues, exposure }
    }

    /// `in_job` gives each member's rank in the job.
    pub(crate) fn set_job_ranks(&mut self, in_job: &dyn Fn(Rank) -> Rank) {
        for (member, rank) in self.members.iter_mut().zip(0..) {
            (member.rank, member.is_me) = (in_job(Rank(rank)), rank == self.state.me);
        }
    }

    pub(crate) fn size(&self) -> u32 {
        self.members.len() as u32
    }

    pub(crate) fn member(&mut self, rank: u32) -> &mut MemberEntry {
        &mut self.members[rank as usize]
    }

    /// All members, from `first` on and round.
    pub(crate) fn in_turn(&self, first: u32) -> impl Iterator<Item = u32> + use<> {
        (first..self.size()).chain(0..first)
    }

    /// The rank in the job that a task which waits for `key` needs to hear from, if that is known.
    pub(crate) fn awaited(&self, key: Key) -> Option<Rank> {
        let (Key::Turn(number) | Key::Answer(number) | Key::Lock(number)) = key else {
            return None;
        };
        Some(self.members[number as usize % self.members.len()].rank)
    }

    pub(crate) fn check(&self, io: &dyn RegionIo, rank: u32) -> Result<(), Refusal> {
        io.check(self.members[rank as usize].rank)
    }

    pub(crate) fn tell(
        &mut self,
        io: &mut dyn RegionIo,
        to: u32,
        message: Message,
    ) -> Result<bool, Refusal> {
        self.state.send(io, &self.members[to as usize], message, &[])
    }

    /// Takes what a message from `peer` carries. It is followed by [`act`](Self::act), since nothing
    /// can be sent while the payload is lent.
    pub(crate) fn absorb(
        &mut self,
        peer: Rank,
        header: Header,
        payload: &[u8],
    ) -> Result<(), Cause> {
        let Header { from, message, .. } = header;
        require(self.members.get(from as usize).is_some_and(|member| member.rank == peer))?;
        match message {
            Message::Put { offset, update } => self.on_put(offset, update, payload),
            Message::Get { offset, len } => self.on_get(from, offset, len),
            Message::Fetch { offset, update } => self.on_fetch(from, offset, update, payload),
            Message::Answer => self.on_answer(from, payload),
            Message::Fill { offset } => self.on_fill(from, offset, payload),
            Message::Return { page, offset } => self.on_return(from, page, offset, payload),
            Message::Diff { page, offset } => self.on_diff(page, offset, payload),
            _ => Ok(()),
        }
    }

    pub(crate) fn act(&mut self, io: &mut dyn RegionIo, header: Header) -> Result<(), Cause> {
        let Header { from, message, .. } = header;
        match message {
            Message::Get { .. } | Message::Fetch { .. } => self.answer(io, from)?,
            Message::Answer => self.after_answer(io, from),
            Message::Lock { lock, is_exclusive } => self.on_lock(io, from, lock, is_exclusive)?,
            Message::Locked { lock, refusal } => self.on_locked(io, from, lock, refusal)?,
            Message::Unlock { lock, forfeits } => self.on_unlock(io, from, lock, forfeits)?,
            Message::Request { page, want, has_copy } => {
                self.on_request(io, from, page, want, has_copy)?
            }
            Message::Grant { is_blank, refusal } => self.on_grant(io, from, is_blank, refusal)?,
            Message::Recall { page, requester, keeps_copy } => {
                self.on_recall(io, from, page, requester, keeps_copy)?
            }
            Message::Yield { requester } => self.on_yield(io, from, requester)?,
            Message::Dropped { round, .. } => self.on_dropped(io, from, round),
            Message::Verdict { round, is_free } => self.on_verdict(io, round, is_free),
            Message::Put { .. }
            | Message::Fill { .. }
            | Message::Return { .. }
            | Message::Diff { .. } => {}
        }
        Ok(())
    }

    /// There may be room to write, time has passed, or a rank is lost: goes on with all that is owed.
    pub(crate) fn retry(&mut self, io: &mut dyn RegionIo) {
        let mut has_loss = false;
        for rank in 0..self.size() {
            has_loss |= self.check(io, rank).is_err() && self.note_loss(rank);
            if let Err(cause) = self.answer(io, rank) {
                io.dismiss(self.member(rank).rank, cause);
            }
            self.handle_recall(io, rank);
            self.serve_requests(io, rank);
            while self.check(io, rank).is_err()
                && self.member(rank).asking.wait_queue.wake_first(io, Key::Turn(rank))
            {}
        }
        self.advance_fault(io);
        self.retry_locks(io);
        self.advance_release(io, has_loss);
    }

    /// Returns whether it is news.
    fn note_loss(&mut self, rank: u32) -> bool {
        let is_news = !core::mem::replace(&mut self.member(rank).is_lost, true);
        if is_news {
            self.forget_pages_of(rank);
            self.unmap(self.members[rank as usize].rank);
        }
        is_news
    }

    /// If what `key` stands for is free, keeps it for the first in its wait queue and wakes that.
    /// So a task that asks again and again cannot shut out the others.
    pub(crate) fn pass_on(&mut self, io: &mut dyn RegionIo, key: Key) {
        let (is_idle, wait_queue) = self.wait_queue(key);
        wait_queue.is_reserved = is_idle && wait_queue.wake_first(io, key);
    }

    /// Whether what `key` stands for is free, and its wait queue.
    pub(crate) fn wait_queue(&mut self, key: Key) -> (bool, &mut WaitQueue) {
        match key {
            Key::Turn(rank) => {
                (self.member(rank).asking.is_open(), &mut self.member(rank).asking.wait_queue)
            }
            _ => (self.state.cache.is_idle(), &mut self.state.cache.wait_queue),
        }
    }
}

/// What each member tells the others of its part.
#[derive(Clone, Copy, Default)]
pub(crate) struct Report {
    /// Its elements.
    pub(crate) len: u64,
    /// The longest payload that it takes, or 0 if it has no part.
    pub(crate) room: usize,
    pub(crate) queue: usize,
    /// Where the ranks of its host can map its part, or 0. With no part, 1 says that it may yet find room.
    pub(crate) place: u64,
}

impl Report {
    pub(crate) fn packed(self) -> [u64; 2] {
        [self.len, self.place << 19 | u64::from(self.queue.max(1).ilog2()) << 14 | self.room as u64]
    }

    pub(crate) fn of(&[len, rest]: &[u64; 2]) -> Self {
        Self { len, room: rest as usize & 0x3fff, queue: 1 << (rest >> 14 & 31), place: rest >> 19 }
    }
}

impl Region<'_> {
    pub(crate) fn report(&self, room: usize) -> Report {
        #[cfg(feature = "std")]
        let place = self.nearby().map_or(0, |nearby| nearby.place(self.state.me as usize));
        #[cfg(not(feature = "std"))]
        let place = 0;
        Report { len: self.state.plan.len as u64, room, queue: self.queue_len(), place }
    }

    /// `is_nearby` says whether a rank of the job is on this host.
    #[cfg_attr(not(feature = "std"), allow(unused_variables, reason = "a board maps nothing"))]
    pub(crate) fn learn(&mut self, reports: &[[u64; 2]], is_nearby: &dyn Fn(Rank) -> bool) {
        (self.state.chunk, self.state.queue) = (usize::MAX, usize::MAX);
        for (member, Report { len, room, queue, place }) in
            reports.iter().map(Report::of).enumerate()
        {
            self.state.chunk = self.state.chunk.min(room);
            self.state.queue = self.state.queue.min(queue).max(LEAST_QUEUE);
            self.members[member].len = len;
            #[cfg(feature = "std")]
            if let Some(nearby) = self.nearby().filter(|_| is_nearby(self.members[member].rank)) {
                nearby.learn(member, place, len);
            }
        }
    }
}
