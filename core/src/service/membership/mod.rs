//! Who is in the job: the [`agreement`] on who is left, ranks that would come back or are voted out, and room for new
//! neighbours. It runs whatever the program does, so that a rank whose program has moved on still answers.
//!
//! It runs one agreement at a time, with a few words of state for each rank. That is why only the whole job can shrink.

pub(crate) mod agreement;
mod calling;
mod eviction;
#[cfg(test)]
mod proofs;
mod quorum;

use self::agreement::{Own, RankRecord, Voter};
use self::calling::Calling;
use self::quorum::Absence;
use super::{Service, ServiceEntry};
use crate::connection::JobStage;
use crate::matching::{Fault, Matching};
use crate::peers::{Change, PeerState};
use crate::vocabulary::{Cause, Context, Error, HOSTED, Instant, Profile, Rank, Result};
use crate::wire::codec::Wire;
use crate::wire::frame::Code;
use crate::wire::handshake::Identity;
use crate::wire::membership::{Ballot, Fate, Terms, Word};

/// No word is longer.
const WORD_LEN: usize = 24;
/// In milliseconds: the least time that a launcher has to tell of a death, and how often to look whether it has.
const LAUNCHERS_TIME: u32 = 10_000;
const LOOK: u32 = 2;

pub(crate) struct State {
    own: Own,
    /// When it next needs a review: at once, after news.
    pub(crate) due_at: Instant,
    /// A verdict has been adopted, and the engine has yet to act on that; the program has yet to be given it.
    pub(crate) has_new_era: bool,
    is_uncollected: bool,
    pub(crate) has_rejoined: bool,
    calling: Calling,
    /// Until when this agreement waits for the launcher's word, once it has begun to.
    word_due: Option<Instant>,
    /// The channel that was last asked to hang up.
    victim: u32,
}

impl State {
    pub(crate) const NEW: Self = Self {
        own: Own::NEW,
        due_at: Instant::NEVER,
        has_new_era: false,
        is_uncollected: false,
        has_rejoined: false,
        calling: Calling::NEW,
        word_due: None,
        victim: 0,
    };

    /// For another attempt to join, which goes on with other ranks.
    pub(crate) fn renewed(&self) -> Self {
        Self { calling: self.calling.renewed(), ..Self::NEW }
    }

    /// Whether a communicator of the living is being made.
    pub(crate) fn is_making(&self) -> bool {
        self.own.is_busy() || self.is_uncollected
    }

    /// Whether the program's wait for a verdict is over, unless it has been expelled.
    pub(crate) fn has_outcome(&self) -> bool {
        !self.own.is_busy() || self.calling.has_given_up
    }

    pub(crate) fn has_found_job(&self) -> bool {
        self.calling.has_found_job
    }

    pub(crate) fn collect_verdict(&mut self) {
        self.is_uncollected = false;
    }

    pub(crate) fn era(&self) -> u32 {
        self.own.era()
    }
}

pub(crate) struct Membership<'m, 'a> {
    pub(crate) state: &'m mut State,
    pub(crate) entries: &'m mut [ServiceEntry],
    pub(crate) below: &'m mut Matching<'a>,
}

impl Service for Membership<'_, '_> {
    fn on_frame(&mut self, channel: u32, len: usize) -> Result<(), Cause> {
        let (peer, mut bytes) = (self.below.peers.channel(channel).peer, [0; WORD_LEN]);
        self.below.peers.take_payload(channel, len, &mut bytes)?;
        self.below.peers.state.has_activity = true;
        match Word::decode(&bytes[..len]).or(Err(Cause::Garbled))?.0 {
            Word::Stand { .. } => return Err(Cause::Garbled),
            word @ (Word::HangUp { .. } | Word::HungUp | Word::Stay) => {
                self.on_hang_up(channel, word)?
            }
            _ if self.has_left(peer) && self.state.own.is_undecided() => self.vote_out(peer),
            Word::Gone { .. } if self.has_left(peer) => {}
            word => self.on_word(peer, word),
        }
        // Whom the next word is taken from depends on this one.
        self.review();
        self.schedule_now();
        Ok(())
    }

    fn on_change(&mut self, peer: u32, change: Change) {
        self.state.own.has_news |= change.has(Change::LOST);
        if change.has(Change::OPENED) {
            self.record_of(peer).rewind();
        }
        if let Some(channel) =
            self.below.peers.peer(peer).open_channel().filter(|_| change.has(Change::HUNG_UP))
        {
            self.finish_hanging_up(channel);
        }
        if change.has(Change::NO_ROOM) && self.below.peers.peer(peer).standing == PeerState::Wanted
        {
            if self.is_neighbour(peer) {
                self.shut_out(
                    peer,
                    if self.below.peers.run() == 0 { Cause::Absent } else { Cause::Silent },
                );
            } else {
                self.below.fail_all(Fault::NoRoom, &|entry| entry.peer == peer);
                self.below.peers.release(peer);
            }
        }
        self.schedule_now();
    }

    fn on_proof(&mut self, channel: u32, other: &Identity) -> Result<bool, Cause> {
        self.validate(channel, other)
    }

    fn write(&mut self, channel: u32) {
        let peer = self.below.peers.channel(channel).peer;
        if peer != self.me() {
            self.refuse_to_hang_up(channel);
            self.speak(peer);
        }
    }

    fn on_timer(&mut self, now: Instant) {
        if !core::mem::take(&mut self.below.peers.state.channels_changed) && now < self.state.due_at
        {
            return;
        }
        self.state.due_at = Instant::NEVER;
        if self.below.peers.state.stage == JobStage::Closing {
            return;
        }
        let (me, own) = (self.me(), self.state.own);
        for rank in (0..self.ranks()).filter(|&rank| rank != me) {
            if self.loss(rank).is_some() && own.is_returning {
                // It has not been let in yet, so that rank took it for its former self.
                self.revive(rank);
            } else if self.has_left(rank) && own.is_undecided() {
                self.vote_out(rank);
            }
        }
        if self.below.peers.state.expelled_by.is_none() {
            self.call_round(now);
            self.review();
        }
        self.make_room(now);
    }

    /// Once the job has shrunk, an agreement takes the place of its last barrier.
    fn on_end(&mut self) {
        if self.state.own.has_verdict() && !self.state.own.is_busy() {
            self.enter(false);
            self.schedule_now();
        }
    }
}

impl Membership<'_, '_> {
    /// This needs none of the rest, and every rank heeds it. Whatever waits for a peer that has entered would do so
    /// for ever, since that one waits for this rank.
    pub(crate) fn on_stand(&mut self, channel: u32, step: u32, is_minority: bool) {
        let (peer, own) = (self.below.peers.channel(channel).peer, self.state.own);
        let record = &mut self.entries[peer as usize].record;
        own.hear(record, step, is_minority);
        let (is_shrinking, peers) = (own.is_awaited_by(record), &mut self.below.peers);
        (peers.peer(peer).is_shrinking, peers.state.has_activity, peers.state.channels_changed) =
            (is_shrinking, true, true);
        peers.mark_dirty(channel);
        if is_shrinking && !peers.peer(peer).finished {
            self.below
                .fail_all(Fault::Shrinking, &|entry| entry.peer == peer && entry.is_unmatched());
        }
    }

    /// From now on it is told of everything.
    pub(crate) fn begin(&mut self) {
        self.below.peers.state.is_elastic = true;
        for (entry, peer) in self.entries.iter_mut().zip(self.below.peers.table.iter()) {
            self.state.own.has_news |= peer.loss().is_some();
            if peer.standing == PeerState::Open {
                entry.record.rewind();
            }
        }
        self.schedule_now();
    }

    /// Tells the layers below what they need to know of the agreement.
    pub(crate) fn publish(&mut self) {
        let (own, me, peers) = (self.state.own, self.me(), &mut self.below.peers);
        (peers.state.has_shrunk, peers.state.me.is_returning) =
            (own.has_verdict(), own.is_returning);
        if peers.state.stage == JobStage::Running {
            peers.state.verdicts = own.verdicts(true);
        }
        for (rank, (entry, peer)) in (0..).zip(self.entries.iter().zip(peers.table.iter_mut())) {
            peer.is_shrinking = rank != me && own.is_awaited_by(&entry.record);
        }
    }

    fn schedule_now(&mut self) {
        self.state.due_at = Instant::ZERO;
    }

    /// Enters an agreement, unless the outcome of an earlier one is still to be collected.
    pub(crate) fn join(&mut self, profile: Profile, admits: bool) {
        if !self.state.is_making() {
            let Profile { scratch, connections, knows_hosts, is_oversubscribed, .. } = profile;
            let run = self.below.peers.run();
            self.state.own.terms =
                Terms { run, scratch, connections, knows_hosts, is_oversubscribed };
            self.state.calling.forget_inquiries();
            self.state.word_due = None;
            self.enter(admits);
        }
        self.schedule_now();
    }

    /// The job's ranks that the verdict has kept, in order.
    pub(crate) fn survivors(&self) -> impl Iterator<Item = u32> {
        (0..)
            .zip(self.entries.iter())
            .filter(|(_, entry)| entry.record.fate != Fate::Out)
            .map(|(rank, _)| rank)
    }

    /// Whether those may not go on. In a job that starts with a majority, the rest might do so without them.
    pub(crate) fn is_minority(&self) -> bool {
        let needs_majority = self.below.peers.state.majority_after != 0;
        self.state.own.is_minority
            || needs_majority && self.survivors().count() as u32 <= self.ranks() / 2
    }

    /// All who have the verdict agree on it.
    pub(crate) fn has_any_rejoined(&self) -> bool {
        self.entries.iter().any(|entry| entry.record.fate != Fate::Out && entry.record.life != 0)
    }

    /// The context of those that are kept, and the job's profile.
    pub(crate) fn verdict(&self) -> Result<(Context, Profile)> {
        match self.below.peers.state.expelled_by {
            Some(rank) => Err(Error::Lost { rank, cause: Cause::Expelled }),
            None if self.state.own.is_busy() => Err(Error::Timeout),
            None => Ok((self.context_of_survivors(), self.profile())),
        }
    }

    fn profile(&self) -> Profile {
        let Terms { scratch, connections, knows_hosts, is_oversubscribed, .. } =
            self.state.own.terms;
        Profile { knows_hosts, is_oversubscribed, ..Profile::new(scratch, connections) }
    }

    /// Each leader makes at most one verdict in an era.
    pub(crate) fn context_of_survivors(&self) -> Context {
        let own = &self.state.own;
        Context::of_survivors((own.era() / 4).wrapping_mul(self.ranks()).wrapping_add(own.leader))
    }

    /// The lowest rank that the verdict has let back in.
    pub(crate) fn first_back(&self) -> Option<u32> {
        self.entries
            .iter()
            .position(|entry| entry.record.fate == Fate::Back)
            .map(|rank| rank as u32)
    }

    /// No wildcard reports a rank that is voted out.
    pub(crate) fn forget_losses(&mut self) {
        for rank in 0..self.ranks() {
            if self.record_of(rank).fate == Fate::Out {
                self.below.mark_reported(rank);
            }
        }
    }

    /// Why the bootstrap has taken too long, as far as this rank can tell.
    pub(crate) fn bootstrap_error(&self) -> Error {
        let wanted =
            self.below.peers.table.iter().position(|peer| peer.standing == PeerState::Wanted);
        wanted.map_or(Error::Timeout, |rank| Error::Lost {
            rank: Rank(rank as u32),
            cause: Cause::Absent,
        })
    }

    /// Whether that rank's program has returned, and this one's has not.
    fn has_left(&self, rank: u32) -> bool {
        self.has_finished(rank) && self.below.peers.state.stage == JobStage::Running
    }

    /// For a rank that [has left](Self::has_left).
    fn vote_out(&mut self, rank: u32) {
        let behind =
            self.state.own.verdicts(false).wrapping_sub(self.below.peers.peer(rank).verdicts);
        if behind.cast_signed() >= 0 {
            self.note_leaving(rank);
        }
        self.shut_out(rank, Cause::VotedOut);
    }

    /// As a ballot names the present life of `rank`.
    fn life_of(&mut self, rank: u32) -> u32 {
        Some(self.record_of(rank).life).filter(|&life| life != 0).unwrap_or(self.below.peers.run())
    }

    /// A connection may close before the launcher knows that its process has ended. One that is only silent has had the time.
    fn awaits_launcher(&mut self) -> bool {
        if !HOSTED || self.state.own.is_minority || self.below.peers.link.launcher().is_none() {
            return false;
        }
        let (now, liveness) =
            (self.below.peers.link.now(), self.below.peers.state.me.identity.liveness);
        let due = *self.state.word_due.get_or_insert(now.plus_millis(liveness.max(LAUNCHERS_TIME)));
        let size = self.ranks();
        let may_have_died = |rank| {
            use Cause::{Closed, Failed, Restarted, Unreachable};
            matches!(self.loss(rank), Some(Closed | Failed | Restarted | Unreachable))
                && self.record_of(rank).is_elector
                && quorum::absence(self, rank) == Absence::Unexplained
        };
        let waits = now < due && (0..size).any(may_have_died);
        if waits {
            self.state.due_at = self.state.due_at.min(now.plus_millis(LOOK));
        }
        waits
    }

    fn is_neighbour(&mut self, rank: u32) -> bool {
        self.state.own.is_busy() && self.neighbours().contains(&Some(rank))
    }

    fn put(&mut self, channel: u32, word: Word) -> bool {
        let (mut connection, mut bytes) = (self.below.peers.connection(channel), [0; WORD_LEN]);
        if let Word::Stand { step, is_minority } = word {
            return connection.put(Code::Stand, is_minority.into(), &step.to_le_bytes());
        }
        let len = word.encode(&mut bytes);
        connection.put_for_service(Code::Membership, &bytes[..len], &[])
    }
}

impl Voter for Membership<'_, '_> {
    fn me(&self) -> u32 {
        self.below.peers.rank()
    }

    fn ranks(&self) -> u32 {
        self.below.peers.size()
    }

    fn own(&mut self) -> &mut Own {
        &mut self.state.own
    }

    fn record_of(&mut self, rank: u32) -> &mut RankRecord {
        &mut self.entries[rank as usize].record
    }

    fn loss(&self, rank: u32) -> Option<Cause> {
        match self.below.peers.table[rank as usize].loss()? {
            // What a peer thinks of this rank says nothing to a third.
            Cause::Expelled | Cause::Dismissed => Some(Cause::VotedOut),
            cause => Some(cause),
        }
    }

    fn is_connected(&self, rank: u32) -> bool {
        self.below.peers.table[rank as usize].standing == PeerState::Open
    }

    fn has_finished(&self, rank: u32) -> bool {
        self.below.peers.table[rank as usize].finished
    }

    fn shut_out(&mut self, rank: u32, cause: Cause) {
        if rank != self.me() && self.loss(rank).is_none() {
            self.below.peers.lose(rank, cause);
            self.state.own.has_news = true;
        }
    }

    fn revive(&mut self, rank: u32) {
        self.below.revive(rank);
    }

    fn reach(&mut self, rank: u32) {
        // A rank that shrinks makes room for a connection.
        let was_lost = self.loss(rank).is_some();
        self.below.peers.want(rank);
        self.state.own.has_news |= !was_lost && self.loss(rank).is_some();
    }

    fn say(&mut self, to: u32, word: Word) -> bool {
        self.below.peers.peer(to).open_channel().is_some_and(|channel| self.put(channel, word))
    }

    fn prompt(&mut self, rank: u32) {
        let peers = &mut self.below.peers;
        peers.peer(rank).open_channel().into_iter().for_each(|channel| peers.mark_dirty(channel));
    }

    fn may_fall_short(&mut self) -> bool {
        let is_leading = self.state.own.is_undecided();
        self.below.peers.state.stage != JobStage::Running
            || (!is_leading || self.has_inquired()) & !self.awaits_launcher()
    }

    fn death(&mut self, rank: u32) -> Option<Ballot> {
        let life = self.life_of(rank);
        HOSTED.then(|| self.below.peers.link.launcher()?.death(Rank(rank), life))?
    }

    /// The agreement that ends a job is no rival to those whose programs go on.
    fn record(&mut self, went_on: bool) {
        let (own, peers) = (self.state.own, &self.below.peers.state);
        if HOSTED && (peers.stage == JobStage::Running || own.verdicts(false) == peers.verdicts) {
            let life = self.life_of(self.me());
            self.below.peers.record(Ballot { life, era: own.era(), leader: own.leader, went_on });
        }
    }

    fn begin_era(&mut self) {
        if self.record_of(self.me()).fate == Fate::Back {
            self.below.peers.all_joined(self.profile(), self.state.own.terms.run);
            self.state.has_rejoined = true;
        }
        (self.state.has_new_era, self.state.is_uncollected) = (true, true);
    }
}
