//! Agreeing on who is left, along a chain.
//!
//! Each rank's neighbours are the nearest ones below and above it that it has not lost, so it needs two
//! connections. Three waves run along the chain: 3(p − 1) hops if nobody else fails.
//!
//! | a rank is | once |
//! |---|---|
//! | *entered* | its program has called for it |
//! | *ready* | the one above is, and has told it whom it has lost |
//! | *decided* | it has the verdict from the one below. With nobody below, it makes the verdict |
//! | *confirmed*, and its program goes on | the one above is |
//!
//! The verdict is taken only from the neighbour below, so of the living, those that have it are always the
//! lowest. A rank that finds all below it dead, and has no verdict, thus knows that nobody has one. And
//! nobody goes on before all have it, so no rank needs one that may have ended.
//!
//! The highest rank knows who has adopted the verdict. It finds whether that is a [quorum](super::quorum), and the
//! last wave takes the answer down.
//!
//! A rank that is taken for lost is not talked to again, and before it passes a neighbour over, a rank
//! tells the next one so. That makes a wrong suspicion as good as a death to all who share a verdict.
//!
//! A tree would take fewer hops, but failures could leave a rank in it with any number of neighbours.

use super::quorum::{self, Absence};
use crate::Cause;
use crate::wire::membership::{Ballot, Fate, Terms, Word};

/// A rank's *step* is four times the verdicts that it has adopted, plus one of these. It wraps round.
const DECIDED: u32 = 0;
const CONFIRMED: u32 = 1;
const ENTERED: u32 = 2;
const READY: u32 = 3;

/// The second verdict wraps round, so that no fault in that waits for years to show.
pub(super) const FIRST_ERA: u32 = 8u32.wrapping_neg();

const NOBODY: u32 = u32::MAX;
/// For a cursor: the peer has been told everything.
const TOLD: u32 = u32::MAX;

fn era(step: u32) -> u32 {
    step & !3
}

pub(super) fn has_reached(step: u32, other: u32) -> bool {
    step.wrapping_sub(other) as i32 >= 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Request {
    None,
    Verdict,
    Welcome,
}

/// What is known of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RankRecord {
    /// The latest that it has told.
    step: u32,
    /// The life in which it was let back in, or 0 for its first.
    pub(crate) life: u32,
    /// The life in which it would come back, or 0.
    rejoin_request: u32,
    /// How far this rank has got with telling it: through the losses, its own step, and the verdict.
    cursor: u32,
    /// In the latest verdict, and in the one that is arriving.
    pub(crate) fate: Fate,
    draft: Fate,
    request: Request,
    /// For the count of the latest verdict, and of the one that is arriving.
    pub(super) is_excused: bool,
    will_be_excused: bool,
    /// It was a member when this rank entered its latest agreement.
    pub(super) is_elector: bool,
    /// Its program has returned, so it has no part in any verdict that this rank has yet to adopt.
    pub(super) has_left: bool,
    /// As it has told with its step.
    is_minority: bool,
    /// It has seen this rank's proof.
    pub(super) is_visited: bool,
}

impl RankRecord {
    pub(crate) const NEW: Self = Self {
        step: FIRST_ERA | CONFIRMED,
        life: 0,
        rejoin_request: 0,
        cursor: TOLD,
        fate: Fate::In,
        draft: Fate::In,
        request: Request::None,
        is_excused: false,
        will_be_excused: false,
        is_elector: false,
        has_left: false,
        is_minority: false,
        is_visited: false,
    };

    /// All zeros, so that a static of these takes no flash. The engine makes it `NEW`.
    pub(crate) const BLANK: Self = Self { step: 0, cursor: 0, ..Self::NEW };

    /// All that this rank has to say is said again: it has a new connection, or news.
    pub(crate) fn rewind(&mut self) {
        self.cursor = 0;
    }

    pub(crate) fn is_told(&self) -> bool {
        self.cursor == TOLD
    }

    /// Whether it is known to take part in agreements.
    pub(crate) fn has_spoken(&self) -> bool {
        self.step != FIRST_ERA | CONFIRMED
    }
}

/// This rank's own part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Own {
    step: u32,
    /// From whom it would take a verdict.
    source: u32,
    /// Who made the latest one.
    pub(crate) leader: u32,
    pub(crate) terms: Terms,
    pub(crate) admits: bool,
    /// It has lost a rank, or had a request to rejoin, since it last told its peers.
    pub(crate) has_news: bool,
    /// It is not in the job yet, and waits to be told of a verdict that lets it back in.
    pub(crate) is_returning: bool,
    /// One of its verdicts has had no quorum.
    pub(crate) is_minority: bool,
}

impl Own {
    pub(crate) const NEW: Self = Self {
        step: FIRST_ERA | CONFIRMED,
        source: NOBODY,
        leader: NOBODY,
        terms: Terms {
            run: 0,
            scratch: 0,
            connections: 0,
            knows_hosts: false,
            is_oversubscribed: false,
        },
        admits: false,
        has_news: false,
        is_returning: false,
        is_minority: false,
    };

    pub(crate) fn returning() -> Self {
        Self { is_returning: true, ..Self::NEW }
    }

    pub(crate) fn era(&self) -> u32 {
        era(self.step)
    }

    /// The low bits of how many verdicts it has adopted. With `and_next`, one that it has yet to adopt counts.
    pub(crate) fn verdicts(&self, and_next: bool) -> u8 {
        (self.step.wrapping_sub(FIRST_ERA) / 4)
            .wrapping_add(u32::from(and_next && self.is_undecided())) as u8
    }

    pub(crate) fn has_verdict(&self) -> bool {
        self.leader != NOBODY
    }

    /// Whether its program must still wait.
    pub(crate) fn is_busy(&self) -> bool {
        self.step & 3 != CONFIRMED || self.is_returning
    }

    pub(crate) fn is_undecided(&self) -> bool {
        self.step & 3 >= ENTERED
    }

    pub(crate) fn has_entered(&self, record: &RankRecord) -> bool {
        has_reached(record.step, self.era() | ENTERED)
    }

    /// Whether that rank waits in an agreement that this one has not entered.
    pub(crate) fn is_awaited_by(&self, record: &RankRecord) -> bool {
        !self.is_busy() && self.has_entered(record)
    }

    /// That rank has told its step.
    pub(crate) fn hear(&self, record: &mut RankRecord, step: u32, is_minority: bool) {
        let had_entered = self.has_entered(record);
        (record.step, record.is_minority) = (step, is_minority);
        // Until now it may not have listened.
        if !had_entered && self.has_entered(record) {
            record.rewind();
        }
    }
}

/// A rank, as the agreement sees it: an engine, or the model in the proofs.
pub(crate) trait Voter {
    fn me(&self) -> u32;
    fn ranks(&self) -> u32;
    fn own(&mut self) -> &mut Own;
    fn record_of(&mut self, rank: u32) -> &mut RankRecord;

    /// Why it is lost, if it is.
    fn loss(&self, rank: u32) -> Option<Cause>;
    fn is_connected(&self, rank: u32) -> bool;
    fn has_finished(&self, rank: u32) -> bool;
    /// Closes any connection with it, refuses new ones, and sets `has_news`.
    fn shut_out(&mut self, rank: u32, cause: Cause);
    /// Forgets all about a lost rank but its record.
    fn revive(&mut self, rank: u32);
    /// Dials it, unless it is connected. That may lose it at once.
    fn reach(&mut self, rank: u32);
    /// Writes to a connected rank, if there is room.
    fn say(&mut self, to: u32, word: Word) -> bool;
    /// [`speak`](Self::speak) is due for it, if it is connected.
    fn prompt(&mut self, rank: u32);
    /// Whether to go on with a verdict that has no quorum so far, or else to wait for news.
    fn may_fall_short(&mut self) -> bool;
    /// The last ballot of its record's life, if the launcher has seen that end.
    fn death(&mut self, rank: u32) -> Option<Ballot>;
    /// Leaves this rank's ballot for the launcher, before anybody hears of it.
    fn record(&mut self, went_on: bool);
    /// A verdict has been adopted.
    fn begin_era(&mut self);

    fn enter(&mut self, admits: bool) {
        let own = self.own();
        (own.step, own.source) = (own.era() | ENTERED, NOBODY);
        (own.admits, own.has_news) = (admits, true);
        for rank in 0..self.ranks() {
            let record = self.record_of(rank);
            record.is_elector = record.fate != Fate::Out;
        }
    }

    /// The program of `rank` has returned, before it had any part in a verdict after this rank's latest.
    fn note_leaving(&mut self, rank: u32) {
        self.own().has_news |= !core::mem::replace(&mut self.record_of(rank).has_left, true);
    }

    /// That `life` of `rank` would come back, so its former one is over.
    fn note_rejoin_request(&mut self, rank: u32, life: u32) {
        self.shut_out(rank, Cause::Restarted);
        let record = self.record_of(rank);
        if record.draft != Fate::Back
            && core::mem::replace(&mut record.rejoin_request, life) != life
        {
            self.own().has_news = true;
        }
    }

    /// The nearest ranks below and above that take part.
    fn neighbours(&mut self) -> [Option<u32>; 2] {
        let (me, size, is_undecided) = (self.me(), self.ranks(), self.own().is_undecided());
        let mut counts = |&rank: &u32| {
            self.loss(rank).is_none() && (is_undecided || self.record_of(rank).fate != Fate::Back)
        };
        [(0..me).rev().find(&mut counts), (me + 1..size).find(counts)]
    }

    /// Takes every step that it can. Call it after anything has happened.
    fn review(&mut self) {
        if self.own().is_returning {
            let source =
                Some(self.own().source).filter(|&it| it != NOBODY && self.is_connected(it));
            let any = || (0..self.ranks()).find(|&it| it != self.me() && self.is_connected(it));
            return self.listen_to(source.or_else(any));
        }
        loop {
            if core::mem::take(&mut self.own().has_news) {
                self.tell_all_from(0);
            }
            if !self.own().is_busy() {
                return;
            }
            let ([below, above], step) = (self.neighbours(), self.own().step);
            self.listen_to(below);
            below.into_iter().chain(above).for_each(|rank| self.reach(rank));
            if self.own().has_news {
                continue;
            }
            let next = step.wrapping_add(1);
            if step & 3 == READY {
                if below.is_some() || !quorum::is_reached(self) && !self.may_fall_short() {
                    return;
                }
                self.decide();
                continue;
            } else if above.is_some_and(|it| !has_reached(self.record_of(it).step, next)) {
                return;
            } else if step & 3 == DECIDED {
                let falls_short = match above {
                    Some(it) => self.record_of(it).is_minority,
                    None if quorum::is_reached(self) => false,
                    None if self.may_fall_short() => true,
                    None => return,
                };
                self.own().is_minority |= falls_short;
                self.record(!falls_short);
            }
            self.own().step = next;
            self.tell_all_from(self.ranks());
        }
    }

    fn listen_to(&mut self, source: Option<u32>) {
        let new = source.unwrap_or(NOBODY);
        if core::mem::replace(&mut self.own().source, new) != new {
            for rank in 0..self.ranks() {
                let record = self.record_of(rank);
                (record.draft, record.will_be_excused) = (Fate::In, false);
            }
            source.into_iter().for_each(|rank| self.tell_from(rank, 0));
        }
    }

    fn tell_from(&mut self, rank: u32, cursor: u32) {
        let record = self.record_of(rank);
        record.cursor = record.cursor.min(cursor);
        self.prompt(rank);
    }

    fn tell_all_from(&mut self, cursor: u32) {
        let me = self.me();
        (0..self.ranks()).filter(|&rank| rank != me).for_each(|rank| self.tell_from(rank, cursor));
    }

    fn decide(&mut self) {
        for rank in 0..self.ranks() {
            let (is_lost, admits) = (self.loss(rank).is_some(), self.own().admits);
            let is_excused = is_lost
                && self.record_of(rank).is_elector
                && quorum::absence(self, rank) == Absence::Excused;
            let record = self.record_of(rank);
            record.will_be_excused = is_excused;
            record.draft = match is_lost {
                true if admits && record.rejoin_request != 0 => Fate::Back,
                true => Fate::Out,
                false => Fate::In,
            };
        }
        let era = self.own().step.wrapping_add(1);
        self.adopt(era, self.me());
    }

    fn adopt(&mut self, era: u32, leader: u32) {
        let was_returning = core::mem::take(&mut self.own().is_returning);
        for rank in 0..self.ranks() {
            let record = self.record_of(rank);
            record.fate = core::mem::take(&mut record.draft);
            record.is_excused = core::mem::take(&mut record.will_be_excused);
            // A rank that is seldom heard must not come to seem ahead.
            if !has_reached(record.step, era) || was_returning && !record.has_spoken() {
                record.step = era.wrapping_sub(1);
            }
            match record.fate {
                Fate::In => {}
                Fate::Out => self.shut_out(rank, Cause::VotedOut),
                Fate::Back if was_returning => {
                    record.life = core::mem::take(&mut record.rejoin_request)
                }
                Fate::Back => {
                    let RankRecord { rejoin_request: life, is_elector, is_excused, .. } = *record;
                    self.shut_out(rank, Cause::Restarted);
                    self.revive(rank);
                    *self.record_of(rank) = RankRecord {
                        step: era | CONFIRMED,
                        life,
                        fate: Fate::Back,
                        is_elector,
                        is_excused,
                        ..RankRecord::NEW
                    };
                }
            }
        }
        let own = self.own();
        own.step = era | if was_returning { CONFIRMED } else { DECIDED };
        (own.leader, own.has_news) = (leader, true);
        self.record(was_returning);
        self.begin_era();
    }

    fn on_word(&mut self, from: u32, word: Word) {
        let own = *self.own();
        let is_due = |era: u32| {
            from == own.source
                && (own.is_returning || own.is_undecided() && era == own.era().wrapping_add(4))
        };
        if let Word::Gone { era, rank, has_left: true, .. } = word
            && era == own.era()
            && rank < self.ranks()
        {
            self.note_leaving(rank);
        }
        match word {
            Word::Gone { rank, .. } | Word::Fate { rank, .. } if rank >= self.ranks() => {}
            Word::Gone { era, .. } if own.is_returning || !has_reached(era, own.era()) => {}
            // Unless it is being voted on, it may yet have messages for this rank.
            Word::Gone { rank, .. }
                if rank == self.me() || !own.is_undecided() && self.is_connected(rank) => {}
            Word::Gone { era, rank, rejoin_request: rejoin_request @ 1.., .. }
                if era == own.era() =>
            {
                self.note_rejoin_request(rank, rejoin_request)
            }
            Word::Gone { rank, cause, .. } => self.shut_out(rank, cause),
            Word::Ask { is_new } => {
                self.record_of(from).request =
                    if is_new { Request::Welcome } else { Request::Verdict };
                self.tell_from(from, 0);
            }
            Word::Fate { rank, fate, .. }
                if rank == self.me() && fate != Fate::In && !own.is_returning => {}
            Word::Fate { era, rank, fate, life, is_excused } if is_due(era) => {
                let record = self.record_of(rank);
                (record.draft, record.will_be_excused) = (fate, is_excused);
                *if fate == Fate::Back { &mut record.rejoin_request } else { &mut record.life } =
                    life;
            }
            Word::Verdict { era, leader, terms } if is_due(era) && leader < self.ranks() => {
                if own.is_returning {
                    (self.own().terms, self.own().is_minority) =
                        (terms, self.record_of(from).is_minority);
                }
                self.adopt(self::era(era), leader);
            }
            _ => {}
        }
    }

    /// Tells a connected rank what it has not been told, as far as there is room.
    fn speak(&mut self, to: u32) {
        while !self.record_of(to).is_told() {
            let cursor = self.record_of(to).cursor;
            let (word, next) = self.next_to_say(to, cursor);
            if word.is_some_and(|word| !self.say(to, word)) {
                return;
            }
            let is_answered = cursor == 2 * self.ranks() + 2;
            let record = self.record_of(to);
            (record.cursor, record.request) =
                (next, if is_answered { Request::None } else { record.request });
        }
    }

    fn next_to_say(&mut self, to: u32, cursor: u32) -> (Option<Word>, u32) {
        let (own, other, size) = (*self.own(), *self.record_of(to), self.ranks());
        let (era, is_behind) = (own.era(), !has_reached(other.step, own.era()));
        let word = match cursor.checked_sub(size) {
            _ if own.is_returning => {
                return ((to == own.source).then_some(Word::Ask { is_new: true }), TOLD);
            }
            None => self.news_of(cursor, is_behind, other.request == Request::Verdict),
            Some(0) => {
                // It must have heard of the losses before it takes this rank for ready.
                let is_early = own.is_undecided() && !own.has_entered(&other);
                let step = if is_early { era | ENTERED } else { own.step };
                return (Some(Word::Stand { step, is_minority: own.is_minority }), cursor + 1);
            }
            Some(1) => {
                let asks = own.is_undecided() && to == own.source;
                let answers = match other.request {
                    Request::None => false,
                    Request::Verdict => is_behind,
                    Request::Welcome => other.fate == Fate::Back && own.step != era | DECIDED,
                };
                let ask = asks.then_some(Word::Ask { is_new: false });
                return (ask, if answers { cursor + 1 } else { TOLD });
            }
            Some(at) if at - 2 < size => {
                let (rank, RankRecord { fate, life, is_excused, .. }) =
                    (at - 2, *self.record_of(at - 2));
                (fate != Fate::In || life != 0).then_some(Word::Fate {
                    era,
                    rank,
                    fate,
                    life,
                    is_excused,
                })
            }
            Some(_) => {
                return (Some(Word::Verdict { era, leader: own.leader, terms: own.terms }), TOLD);
            }
        };
        (word, cursor + 1)
    }

    /// A peer that `is_behind` has not had the latest verdict.
    fn news_of(&mut self, rank: u32, is_behind: bool, has_asked: bool) -> Option<Word> {
        let (own, record) = (*self.own(), *self.record_of(rank));
        let rejoin_request =
            if own.admits && own.is_undecided() { record.rejoin_request } else { 0 };
        let is_news = (record.fate != Fate::Out || is_behind || rejoin_request != 0)
            && (own.is_busy() || has_asked || !self.has_finished(rank));
        match self.loss(rank) {
            Some(cause) => is_news.then_some(Word::Gone {
                era: own.era(),
                rank,
                cause,
                rejoin_request,
                has_left: record.has_left,
            }),
            None => (record.fate == Fate::Back && is_behind).then(|| Word::Gone {
                era: own.era().wrapping_sub(4),
                rank,
                cause: Cause::Restarted,
                rejoin_request: 0,
                has_left: false,
            }),
        }
    }
}
