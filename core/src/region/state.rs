//! One rank's part of a window or a shared memory, and what it does with a note.
//!
//! No note is queued. Whatever is owed is a state, from which the note is made when there is room.

use super::cache::{CacheState, Frames, Recall};
use super::directory::Errand;
use super::release::Release;
use super::tables::{Exposure, FrameEntry, LockEntry, RegionTables};
use super::window::{Asking, LEAST_QUEUE, Owed};
use super::{Counters, Plan};
use crate::wire::frame::MIN_BUFFER;
use crate::wire::one_sided::{Letter, NOTE_OVERHEAD, Name, Note, Refusal};
use crate::{Cause, Instant, Rank};

/// All that a region sees of the engine. Ranks are the job's.
pub(crate) trait Post {
    /// Returns whether there was room. If not, the region is told to [retry](Region::retry) when
    /// there may be, as it is after a loss.
    fn send(&mut self, to: Rank, letter: Letter, payload: &[u8]) -> Result<bool, Refusal>;

    /// The same with nothing to send: returns whether there is a connection.
    #[cfg(feature = "std")]
    fn connect(&mut self, to: Rank) -> Result<bool, Refusal>;

    /// Fails if `rank` is lost.
    fn check(&self, rank: Rank) -> Result<(), Refusal>;

    /// Loses `rank`, which has broken the protocol.
    fn dismiss(&mut self, rank: Rank, cause: Cause);

    /// Wakes the tasks that wait for `key`, which is no line's.
    fn wake(&mut self, key: Key);

    /// Wakes the first task in the line for `key`, and returns whether there was one. `hint` is the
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
pub(crate) struct Line {
    /// It is kept for a task that has been woken, or that waits for something else first.
    pub(crate) is_reserved: bool,
    pub(crate) may_have_waiters: bool,
    hint: u32,
}

impl Line {
    pub(crate) const EMPTY: Self = Self { is_reserved: false, may_have_waiters: false, hint: 0 };

    fn wake_first(&mut self, post: &mut dyn Post, key: Key) -> bool {
        self.may_have_waiters = self.may_have_waiters && post.wake_first(key, &mut self.hint);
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
        let chunk = MIN_BUFFER - NOTE_OVERHEAD;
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
        post: &mut dyn Post,
        to: &MemberEntry,
        note: Note,
        payload: &[u8],
    ) -> Result<bool, Refusal> {
        let is_sent =
            post.send(to.rank, Letter { region: self.name, from: self.me, note }, payload)?;
        self.counters.messages += u64::from(is_sent && !to.is_me && !note.is_piece());
        Ok(is_sent)
    }

    /// Sends what is left of `page` after `sent`, as the notes that `note` makes from an offset.
    /// Returns whether all has gone.
    pub(crate) fn send_page(
        &mut self,
        post: &mut dyn Post,
        to: &MemberEntry,
        (page, sent): (&[u8], &mut u32),
        note: &dyn Fn(u32) -> Note,
    ) -> Result<bool, Refusal> {
        for piece in page[*sent as usize..].chunks(self.chunk) {
            if !self.send(post, to, note(*sent), piece)? {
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
    pub(crate) errand: Option<Errand>,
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
        errand: None,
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

/// A note that no member that keeps to the protocol would send.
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
    pub(crate) fn seat(&mut self, in_job: &dyn Fn(Rank) -> Rank) {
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

    pub(crate) fn check(&self, post: &dyn Post, rank: u32) -> Result<(), Refusal> {
        post.check(self.members[rank as usize].rank)
    }

    pub(crate) fn tell(
        &mut self,
        post: &mut dyn Post,
        to: u32,
        note: Note,
    ) -> Result<bool, Refusal> {
        self.state.send(post, &self.members[to as usize], note, &[])
    }

    /// Takes what a note from `peer` carries. It is followed by [`act`](Self::act), since nothing
    /// can be sent while the payload is lent.
    pub(crate) fn absorb(
        &mut self,
        peer: Rank,
        letter: Letter,
        payload: &[u8],
    ) -> Result<(), Cause> {
        let Letter { from, note, .. } = letter;
        require(self.members.get(from as usize).is_some_and(|member| member.rank == peer))?;
        match note {
            Note::Put { offset, update } => self.on_put(offset, update, payload),
            Note::Get { offset, len } => self.on_get(from, offset, len),
            Note::Fetch { offset, update } => self.on_fetch(from, offset, update, payload),
            Note::Answer => self.on_answer(from, payload),
            Note::Fill { offset } => self.on_fill(from, offset, payload),
            Note::Return { page, offset } => self.on_return(from, page, offset, payload),
            Note::Diff { page, offset } => self.on_diff(page, offset, payload),
            _ => Ok(()),
        }
    }

    pub(crate) fn act(&mut self, post: &mut dyn Post, letter: Letter) -> Result<(), Cause> {
        let Letter { from, note, .. } = letter;
        match note {
            Note::Get { .. } | Note::Fetch { .. } => self.answer(post, from)?,
            Note::Answer => self.after_answer(post, from),
            Note::Lock { lock, is_exclusive } => self.on_lock(post, from, lock, is_exclusive)?,
            Note::Locked { lock, refusal } => self.on_locked(post, from, lock, refusal)?,
            Note::Unlock { lock, forfeits } => self.on_unlock(post, from, lock, forfeits)?,
            Note::Request { page, want, has_copy } => {
                self.on_request(post, from, page, want, has_copy)?
            }
            Note::Grant { is_blank, refusal } => self.on_grant(post, from, is_blank, refusal)?,
            Note::Recall { page, requester, keeps_copy } => {
                self.on_recall(post, from, page, requester, keeps_copy)?
            }
            Note::Yield { requester } => self.on_yield(post, from, requester)?,
            Note::Dropped { round, .. } => self.on_dropped(post, from, round),
            Note::Verdict { round, is_free } => self.on_verdict(post, round, is_free),
            Note::Put { .. } | Note::Fill { .. } | Note::Return { .. } | Note::Diff { .. } => {}
        }
        Ok(())
    }

    /// There may be room to write, time has passed, or a rank is lost: goes on with all that is owed.
    pub(crate) fn retry(&mut self, post: &mut dyn Post) {
        let mut has_loss = false;
        for rank in 0..self.size() {
            has_loss |= self.check(post, rank).is_err() && self.note_loss(rank);
            if let Err(cause) = self.answer(post, rank) {
                post.dismiss(self.member(rank).rank, cause);
            }
            self.obey_recall(post, rank);
            self.run_errands(post, rank);
            while self.check(post, rank).is_err()
                && self.member(rank).asking.line.wake_first(post, Key::Turn(rank))
            {}
        }
        self.pursue_fault(post);
        self.retry_locks(post);
        self.pursue_release(post, has_loss);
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

    /// If what the line for `key` waits for is free, keeps it for the first in line and wakes that.
    /// So a task that asks again and again cannot shut out the others.
    pub(crate) fn pass_on(&mut self, post: &mut dyn Post, key: Key) {
        let (is_idle, line) = self.line(key);
        line.is_reserved = is_idle && line.wake_first(post, key);
    }

    /// Whether what the line for `key` waits for is free, and the line.
    pub(crate) fn line(&mut self, key: Key) -> (bool, &mut Line) {
        match key {
            Key::Turn(rank) => {
                (self.member(rank).asking.is_open(), &mut self.member(rank).asking.line)
            }
            _ => (self.state.cache.is_idle(), &mut self.state.cache.line),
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
