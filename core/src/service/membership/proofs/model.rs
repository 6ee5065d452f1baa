//! The ranks and their connections: what can happen next, and what must hold.

use crate::Cause;
use crate::service::membership::WORD_LEN;
use crate::service::membership::agreement::{FIRST_ERA, Own, RankRecord, Voter};
use crate::wire::codec::Wire;
use crate::wire::membership::{Ballot, Fate, Word};

const MOST: usize = 4;
const ERAS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum LinkState {
    Idle,
    Wanted,
    Open,
    /// The other end has closed it, and this one has yet to notice.
    Broken,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Activity {
    Computing,
    Shrinking,
    Ended,
    Crashed,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Member {
    activity: Activity,
    pub(super) life: u32,
    pub(super) own: Own,
    records: [RankRecord; MOST],
    link_states: [LinkState; MOST],
    /// The frame that is on its way from each rank.
    inbound: [Option<[u8; WORD_LEN]>; MOST],
    /// The members that each shrink has given it, as bits.
    pub(super) views: [Option<u8>; ERAS],
    ballot: Ballot,
    /// Those of its two lives, once they have ended.
    deaths: [Option<Ballot>; 2],
}

impl Member {
    const NEW: Self = Self {
        activity: Activity::Computing,
        life: 0,
        own: Own::NEW,
        records: [RankRecord::NEW; MOST],
        link_states: [LinkState::Idle; MOST],
        inbound: [None; MOST],
        views: [None; ERAS],
        ballot: Ballot::BLANK,
        deaths: [None; 2],
    };

    fn is_up(&self) -> bool {
        matches!(self.activity, Activity::Computing | Activity::Shrinking)
    }
}

/// A mistake that the proofs must find.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) enum Flaw {
    #[default]
    None,
    /// A program goes on as soon as its rank has the verdict.
    NoConfirmation,
    /// Losses are not passed on.
    NoGossip,
    /// The launcher tells of a death, but not of the ballot.
    NoBallots,
    /// A closed connection is taken for a death.
    NoLauncher,
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Setup {
    pub(super) ranks: u32,
    pub(super) eras: u32,
    /// All are connected at first, and not only once the chain needs it.
    pub(super) is_meshed: bool,
    pub(super) crashes: u8,
    /// Two living ranks lose each other.
    pub(super) cuts: u8,
    pub(super) restarts: u8,
    /// The ranks may fall into two sides.
    pub(super) has_partition: bool,
    /// Every rank knows at once of every end. A launcher that is slower only lets fewer go on.
    pub(super) has_launcher: bool,
    pub(super) flaw: Flaw,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct World {
    pub(super) members: [Member; MOST],
    /// With what is left of each budget.
    setup: Setup,
    was_cut: bool,
    /// The ranks that have crashed before they entered the first agreement.
    absent: u8,
    /// The ranks of one side of the partition.
    side: u8,
    /// The leader and members of the verdict that has first had a quorum, in each era; and whether another has too.
    pub(super) formed: [Option<(u32, u8)>; ERAS],
    is_split: bool,
}

fn verdicts(own: Own) -> u32 {
    own.era().wrapping_sub(FIRST_ERA) / 4
}

struct At<'a>(&'a mut World, usize);

impl At<'_> {
    fn member(&mut self) -> &mut Member {
        &mut self.0.members[self.1]
    }

    fn link_state(&self, rank: u32) -> LinkState {
        self.0.members[self.1].link_states[rank as usize]
    }
}

impl Voter for At<'_> {
    fn me(&self) -> u32 {
        self.1 as u32
    }

    fn ranks(&self) -> u32 {
        self.0.setup.ranks
    }

    fn own(&mut self) -> &mut Own {
        &mut self.member().own
    }

    fn record_of(&mut self, rank: u32) -> &mut RankRecord {
        &mut self.member().records[rank as usize]
    }

    fn loss(&self, rank: u32) -> Option<Cause> {
        (self.link_state(rank) == LinkState::Lost).then_some(Cause::Closed)
    }

    fn is_connected(&self, rank: u32) -> bool {
        matches!(self.link_state(rank), LinkState::Open | LinkState::Broken)
    }

    fn has_finished(&self, _: u32) -> bool {
        false
    }

    fn shut_out(&mut self, rank: u32, _: Cause) {
        if rank != self.me() && self.link_state(rank) != LinkState::Lost {
            self.0.hang_up(self.1, rank as usize);
            let member = self.member();
            (member.link_states[rank as usize], member.inbound[rank as usize]) =
                (LinkState::Lost, None);
            member.own.has_news = true;
        }
    }

    fn revive(&mut self, rank: u32) {
        self.member().link_states[rank as usize] = LinkState::Idle;
    }

    fn reach(&mut self, rank: u32) {
        if self.link_state(rank) == LinkState::Idle {
            self.member().link_states[rank as usize] = LinkState::Wanted;
        }
    }

    fn say(&mut self, to: u32, word: Word) -> bool {
        let mut bytes = [0; _];
        word.encode(&mut bytes);
        let is_gossip = matches!(word, Word::Gone { .. });
        if self.link_state(to) == LinkState::Broken
            || is_gossip && self.0.setup.flaw == Flaw::NoGossip
        {
            return true;
        }
        let wire = &mut self.0.members[to as usize].inbound[self.1];
        wire.is_none() && wire.replace(bytes).is_none()
    }

    fn prompt(&mut self, _: u32) {}

    fn may_fall_short(&mut self) -> bool {
        true
    }

    fn death(&mut self, rank: u32) -> Option<Ballot> {
        let (life, setup) = (self.record_of(rank).life, self.0.setup);
        let death =
            self.0.members[rank as usize].deaths[life as usize].filter(|_| setup.has_launcher);
        match setup.flaw {
            Flaw::NoBallots => death.and(Some(Ballot::BLANK)),
            Flaw::NoLauncher => Some(Ballot::BLANK),
            _ => death,
        }
    }

    fn record(&mut self, went_on: bool) {
        let Member { own, records, .. } = *self.member();
        if self.0.setup.has_launcher {
            self.member().ballot = Ballot { life: 0, era: own.era(), leader: own.leader, went_on };
        }
        if went_on && !own.is_minority {
            let verdict = (own.leader, self.0.kept(&records));
            self.0.is_split |=
                *self.0.formed[verdicts(own) as usize - 1].get_or_insert(verdict) != verdict;
        }
    }

    fn begin_era(&mut self) {}
}

impl World {
    pub(super) fn new(setup: Setup) -> Self {
        let link_states = [if setup.is_meshed { LinkState::Open } else { LinkState::Idle }; MOST];
        let members = [Member { link_states, ..Member::NEW }; MOST];
        Self {
            members,
            setup,
            was_cut: false,
            absent: 0,
            side: 0,
            formed: [None; _],
            is_split: false,
        }
    }

    fn kept(&self, records: &[RankRecord]) -> u8 {
        self.ranks().filter(|&rank| records[rank].fate != Fate::Out).map(|rank| 1 << rank).sum()
    }

    fn are_apart(&self, rank: usize, peer: usize) -> bool {
        (self.side >> rank ^ self.side >> peer) & 1 == 1
    }

    /// What is on its way across may still arrive. Each end finds out in its own time.
    fn part(&mut self, side: u8) {
        (self.side, self.was_cut, self.setup.has_partition) = (side, true, false);
        for (rank, peer) in self.ranks().flat_map(|rank| (0..MOST).map(move |peer| (rank, peer))) {
            if self.are_apart(rank, peer) && self.members[rank].link_states[peer] == LinkState::Open
            {
                self.members[rank].link_states[peer] = LinkState::Broken;
            }
        }
    }

    fn ranks(&self) -> core::ops::Range<usize> {
        0..self.setup.ranks as usize
    }

    fn hang_up(&mut self, rank: usize, peer: usize) {
        if rank != peer && self.members[rank].link_states[peer] == LinkState::Open {
            self.members[peer].link_states[rank] = LinkState::Broken;
        }
    }

    fn leave(&mut self, rank: usize, activity: Activity) {
        self.ranks().for_each(|peer| self.hang_up(rank, peer));
        let Member { life, views, ballot, mut deaths, .. } = self.members[rank];
        deaths[life as usize] = Some(ballot);
        let views = if activity == Activity::Crashed { [None; _] } else { views };
        self.members[rank] = Member { activity, life, views, deaths, ..Member::NEW };
    }

    /// All that follows at once from what has happened at any rank.
    fn settle(&mut self) {
        let (ranks, setup) = (self.ranks(), self.setup);
        for rank in ranks.clone() {
            let mut at = At(self, rank);
            if !at.member().is_up() {
                continue;
            }
            for peer in 0..setup.ranks {
                if at.own().is_returning && at.loss(peer).is_some() {
                    at.revive(peer);
                }
            }
            at.review();
            for peer in (0..setup.ranks).filter(|&peer| peer as usize != rank) {
                // As a new connection does.
                if at.is_connected(peer) { at.speak(peer) } else { at.record_of(peer).rewind() }
            }
            let Member { own, records, activity, .. } = *at.member();
            let is_rash = setup.flaw == Flaw::NoConfirmation && !own.is_undecided();
            if activity == Activity::Shrinking && (!own.is_busy() || is_rash) {
                at.member().views[verdicts(own) as usize - 1] = Some(at.0.kept(&records));
                at.member().activity = Activity::Computing;
            }
        }
    }

    /// The rank's dial is answered.
    fn connect(&mut self, rank: usize, peer: usize) {
        let [mine, theirs] = [rank, peer].map(|rank| self.members[rank]);
        let knows = mine.records[peer].life == theirs.life;
        let is_known =
            theirs.records[rank].life == mine.life && theirs.link_states[rank] != LinkState::Lost;
        if self.are_apart(rank, peer) {
            At(self, rank).shut_out(peer as u32, Cause::Closed);
        } else if theirs.own.is_returning && !knows {
            At(self, rank).note_rejoin_request(peer as u32, theirs.life);
        } else if theirs.is_up() && knows && (is_known || theirs.own.is_returning) {
            (self.members[rank].link_states[peer], self.members[peer].link_states[rank]) =
                (LinkState::Open, LinkState::Open);
        } else {
            At(self, rank).shut_out(peer as u32, Cause::Closed);
        }
    }

    fn deliver(&mut self, rank: usize, from: usize) {
        let mut at = At(self, rank);
        match Word::decode(&at.member().inbound[from].take().unwrap()).unwrap().0 {
            Word::Stand { step, is_minority } => {
                let Member { own, records, .. } = at.member();
                own.hear(&mut records[from], step, is_minority);
            }
            word => at.on_word(from as u32, word),
        }
    }

    /// Calls `visit` with each next state, and with whether the step to it is bound to be taken.
    pub(super) fn successors(&self, visit: &mut dyn FnMut(World, bool)) {
        let mut step = |is_due: bool, change: &dyn Fn(&mut World)| {
            let mut next = *self;
            change(&mut next);
            next.settle();
            visit(next, is_due);
        };
        let Setup { eras, crashes, cuts, restarts, has_partition, .. } = self.setup;
        for side in (1..1 << (self.setup.ranks - 1)).filter(|_| has_partition) {
            step(false, &|world| world.part(side));
        }
        for (rank, member) in self.ranks().zip(self.members) {
            if member.activity == Activity::Crashed && restarts > 0 {
                step(false, &|world| {
                    let own = Own::returning();
                    let (activity, life) = (Activity::Shrinking, member.life + 1);
                    world.members[rank] =
                        Member { activity, life, own, deaths: member.deaths, ..Member::NEW };
                    world.setup.restarts -= 1;
                });
            } else if !member.is_up() {
                continue;
            }
            let is_flushed = self.ranks().all(|peer| {
                peer == rank
                    || member.link_states[peer] != LinkState::Open
                    || member.records[peer].is_told()
            });
            match member.activity {
                Activity::Computing if verdicts(member.own) < eras => step(true, &|world| {
                    world.members[rank].activity = Activity::Shrinking;
                    At(world, rank).enter(true);
                }),
                Activity::Computing if is_flushed => {
                    step(false, &|world| world.leave(rank, Activity::Ended))
                }
                _ => {}
            }
            if member.is_up() && crashes > 0 {
                step(false, &|world| {
                    let has_entered =
                        member.activity == Activity::Shrinking || member.own.has_verdict();
                    world.absent |= u8::from(!has_entered) << rank;
                    world.leave(rank, Activity::Crashed);
                    world.setup.crashes -= 1;
                });
            }
            for (peer, other) in
                self.ranks().zip(self.members).filter(|it| it.0 != rank && member.is_up())
            {
                let lose = |world: &mut World| At(world, rank).shut_out(peer as u32, Cause::Closed);
                let has_frame = member.inbound[peer].is_some();
                match member.link_states[peer] {
                    LinkState::Wanted if other.link_states[rank] != LinkState::Broken => {
                        step(true, &|world| world.connect(rank, peer))
                    }
                    // What a rank has written as it crashes may be lost.
                    LinkState::Broken if !has_frame || other.activity != Activity::Ended => {
                        step(true, &lose)
                    }
                    LinkState::Open if cuts > 0 => step(false, &|world| {
                        lose(world);
                        (world.setup.cuts, world.was_cut) = (cuts - 1, true);
                    }),
                    LinkState::Idle
                        if member.own.is_returning
                            && other.is_up()
                            && !self.are_apart(rank, peer) =>
                    {
                        let is_admitted = other.records[rank].life == member.life
                            && other.link_states[rank] != LinkState::Lost;
                        if !is_admitted {
                            step(false, &|world| {
                                At(world, peer).note_rejoin_request(rank as u32, member.life)
                            });
                        } else if other.link_states[rank] == LinkState::Idle {
                            step(true, &|world| At(world, peer).reach(rank as u32));
                        }
                    }
                    _ => {}
                }
                if has_frame {
                    step(true, &|world| world.deliver(rank, peer));
                }
            }
        }
    }

    pub(super) fn judge(&self, is_still: bool) -> Result<(), &'static str> {
        let members = || self.ranks().zip(self.members);
        let waits = |it: &Member| it.activity == Activity::Shrinking && !it.own.is_returning;
        if is_still && members().any(|(_, member)| waits(&member)) {
            return Err("a rank waits for ever");
        } else if self.is_split {
            return Err("two sides go on");
        } else if self.setup.has_launcher
            && !self.was_cut
            && members().any(|it| it.1.own.is_minority)
        {
            return Err("deaths alone have cost the quorum");
        }
        for era in 0..ERAS {
            let views = || members().filter_map(|(rank, member)| Some((rank, member.views[era]?)));
            for (rank, view) in views() {
                let is_in_touch = |a: usize, b: usize| {
                    // A rank that has come back on the other side was never in touch.
                    self.members[a].is_up()
                        && self.members[a].link_states[b] != LinkState::Lost
                        && !(self.members[a].life > 0 && self.are_apart(a, b))
                };
                let share =
                    |other| !self.was_cut || is_in_touch(rank, other) && is_in_touch(other, rank);
                let is_ousted = |(other, it): (usize, Member)| {
                    it.life == 0 && it.activity != Activity::Crashed && view >> other & 1 == 0
                };
                let is_risen = |(other, it): (usize, Member)| {
                    it.life == 0 && (view & self.absent) >> other & 1 == 1
                };
                if views().any(|(other, theirs)| share(other) && theirs != view) {
                    return Err("two ranks disagree");
                } else if view >> rank & 1 == 0 || !self.was_cut && members().any(is_ousted) {
                    return Err("a living rank is left out");
                } else if members().any(is_risen) {
                    return Err("a rank that never came is a member");
                }
            }
        }
        Ok(())
    }
}
