//! What the checker knows of a job, beside what its engines do.

use std::collections::BTreeSet;
use std::task::Waker;

use convoke_core::endpoint::{Arrival, Handle, Intent, Outgoing, Wanted};
use convoke_core::internals::{AccessKind, Context, Place, RegionAccess, Transfer};
use convoke_core::{Call, Instant, Result};
use fixedbitset::FixedBitSet;

use super::history::{Claim, History};
use super::joins::Joins;
use super::losses::Loss;
use super::polling::Streak;
use super::regions::Regions;
use super::setup::{Refinement, Setup, digest};
use super::step::{Id, Ranks};
use super::trace::Event;
use super::verdict::{Assumption, Fault};

/// Places in a run: the steps without which something would not have happened.
///
/// That a send has waited for its receive does not count, since it might have been buffered.
pub(super) type Past = FixedBitSet;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Transfer(Transfer),
    Timer(Instant),
    /// A shrink. The engines agree at once, as soon as all that live have called it.
    Agreement,
    Access(RegionAccess),
    /// The end of a request, as its program sees it.
    Request,
    /// A moment in which a rank's other operations may get further, or it may crash.
    Yield,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum OperationStage {
    /// A receive, probe or access that the engine has not been told of.
    Held,
    /// One that the engine has matched, and is not polled there.
    Bound,
    /// The engine runs it, and any result is kept from the program.
    Running,
    /// The program gets its result as soon as there is one.
    Released,
    Gone,
}

pub(super) type Outcome = Result<Option<Arrival>>;

/// A collective's context and number.
pub(super) type Name = (Context, u32);

pub(super) struct Operation {
    pub(super) kind: Kind,
    /// That of the collective which it is a part of.
    pub(super) call: Option<Call>,
    /// The request that runs it, by that one's serial number.
    pub(super) owner: Option<usize>,
    pub(super) stage: OperationStage,
    /// The engine's.
    pub(super) handle: Handle,
    pub(super) outcome: Option<Outcome>,
    /// For a receive, its message.
    pub(super) message: Option<Id>,
    /// For a send, where the latest piece of its payload lies.
    pub(super) offset: u64,
    /// Whether a receive has taken the send.
    pub(super) is_matched: bool,
    /// For a send, the first of its receiver's operations to start after a probe had shown it.
    pub(super) seen_by: usize,
    /// For a send, whether the engine is to buffer it.
    pub(super) is_eager: bool,
    /// For a send, whether it is to complete although its receive has been dropped.
    pub(super) is_lost: bool,
    /// It is a send or a lock that had succeeded when its rank went on with something else.
    pub(super) is_overtaken: bool,
    /// For a send, the place of the step by which it was received.
    pub(super) receipt: Option<usize>,

    pub(super) waker: Option<Waker>,
    pub(super) place: Place,
    pub(super) is_racing: bool,
    /// It has ended by a step that could have come before or after others of its rank.
    pub(super) is_ordered: bool,
    /// It is an access that finds what it has found before.
    pub(super) is_futile: bool,
    /// What tells the `test` that it is a part of from others.
    pub(super) test: Option<u64>,
    /// The rank's rounds in which it was first and last polled.
    pub(super) first_round: u64,
    pub(super) round: u64,
    /// It is among those that the rank now waits for.
    pub(super) is_attended: bool,
    /// It has been waited for together with another, whose fate its failure would change.
    pub(super) is_joined: bool,
    /// It has been awaited, and the rank has not paused since it started.
    pub(super) is_just_awaited: Option<bool>,

    pub(super) past: Past,
    /// For a synchronous send, the past of its match.
    pub(super) cause: Option<Past>,
    /// When it started, on its rank's clock.
    pub(super) since: Instant,
    pub(super) hashes: Hashes,
}

/// What tells an operation from others, in whichever run.
#[derive(Clone, Copy, Default, Hash)]
pub(super) struct Hashes {
    /// Its line and its arguments, but for its peer.
    pub(super) arguments: u64,
    /// The same with its peer, and what its rank had seen before.
    pub(super) name: u64,
    /// A payload's later pieces, what an access has found, or all that a request has got so far.
    pub(super) content: u64,
    /// What has ended of the operations that were waited for together with it.
    pub(super) siblings: u64,
}

impl Operation {
    pub(super) fn access(&self) -> Option<&RegionAccess> {
        match &self.kind {
            Kind::Access(access) => Some(access),
            _ => None,
        }
    }

    pub(super) fn is_lock(&self) -> bool {
        self.access().is_some_and(|it| matches!(it.kind, AccessKind::Lock { .. }))
    }

    pub(super) fn is_read(&self) -> bool {
        self.access().is_some_and(|it| it.kind == AccessKind::Read)
    }

    pub(super) fn transfer(&self) -> Option<&Transfer> {
        match &self.kind {
            Kind::Transfer(transfer) => Some(transfer),
            _ => None,
        }
    }

    pub(super) fn outgoing(&self) -> Option<&Outgoing> {
        match &self.kind {
            Kind::Transfer(Transfer::Send(outgoing)) => Some(outgoing),
            _ => None,
        }
    }

    pub(super) fn wanted(&self) -> Option<(&Wanted, Intent)> {
        match &self.kind {
            Kind::Transfer(Transfer::Receive(wanted, intent)) => Some((wanted, *intent)),
            _ => None,
        }
    }

    /// The collective that it is a part of.
    pub(super) fn collective(&self) -> Option<Name> {
        let envelope = self.transfer()?.envelope();
        envelope.context.is_collective().then_some((envelope.context, envelope.tag))
    }

    /// The peer whose side of it can move only while it is polled.
    pub(super) fn dependant(&self) -> Ranks {
        let moves = self.outgoing().is_some() || self.collective().is_some();
        let peer = self.transfer().and_then(Transfer::peer).filter(|_| moves);
        peer.map_or(Ranks::NONE, |peer| Ranks::only(peer.index()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Activity {
    #[default]
    Unstarted,
    Waiting,
    /// It waits in a `test`.
    Testing,
    /// It is about to drop the operation of this serial number.
    Dropping(usize),
    Returned,
    /// It has returned an error, or panicked.
    Failed,
    Crashed,
}

impl Activity {
    pub(super) fn is_lost(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed)
    }

    pub(super) fn has_ended(self) -> bool {
        self == Self::Returned || self.is_lost()
    }
}

/// A collective that a rank is in. It knows nothing of what it is joined with.
pub(super) struct OpenCollective {
    pub(super) name: Name,
    pub(super) past: Past,
    /// Where the rank began it, and what it has got in it so far.
    pub(super) hashes: Hashes,
    pub(super) test: Option<u64>,
}

/// How the program of a rank, or one of its requests, has been polled in a round.
#[derive(Clone, Copy, Default)]
pub(super) struct Polling {
    /// How many separate futures have been polled.
    pub(super) awaited: u32,
    /// An operation has had its first poll, since a future was last counted.
    pub(super) has_polled: bool,
    /// One of them is a request that races with all else.
    pub(super) has_request: bool,
}

/// A request that its program has yet to see the end of.
pub(super) struct Request {
    /// That of its [`Kind::Request`].
    pub(super) serial: usize,
    pub(super) waker: Option<Waker>,
    /// The rank's round in which its body was last polled, once it has had its first poll.
    pub(super) round: Option<u64>,
    /// Its rank has waited since it started.
    pub(super) has_waited: bool,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) activity: Activity,
    pub(super) operations: Vec<Operation>,
    /// The serial numbers of those that are not gone, in order.
    pub(super) live: Vec<usize>,
    /// The sends to this rank that have not been received, in the order started.
    pub(super) mail: Vec<Id>,
    pub(super) losses: Vec<Loss>,
    /// The lost ranks that a wildcard has reported.
    pub(super) reported: Ranks,
    pub(super) requests: Vec<Request>,
    /// How many futures of requests there are, whether or not they race.
    pub(super) futures: usize,
    /// It has last waited for several separate futures.
    pub(super) has_branches: bool,
    /// The request that is being polled, and what had been polled before it.
    pub(super) running: Option<(usize, Polling)>,

    /// Counts the times that the rank has been asked what it waits for.
    pub(super) round: u64,
    pub(super) polling: Polling,
    /// An operation has started or ended in this round.
    pub(super) has_moved: bool,
    /// Its `test` is to give up.
    pub(super) has_lapsed: bool,

    /// It runs only for timers, misses and looks at it, and catches up with a message's sender.
    pub(super) clock: Instant,
    /// Misses since it last got anything.
    pub(super) idleness: u32,
    pub(super) past: Past,
    pub(super) open_collectives: Vec<OpenCollective>,
    pub(super) history: History,
    pub(super) streak: Streak,
    pub(super) joins: Joins,
}

impl Member {
    pub(super) fn live(&self) -> impl Iterator<Item = (usize, &Operation)> + Clone {
        self.live.iter().map(|&serial| (serial, &self.operations[serial]))
    }

    /// Whether it waits for others to shrink the job.
    pub(super) fn is_shrinking(&self) -> bool {
        let waits = |it: &Operation| matches!(it.kind, Kind::Agreement) && it.outcome.is_none();
        !self.activity.has_ended() && self.live().any(|(_, operation)| waits(operation))
    }

    pub(super) fn attended(&self) -> impl Iterator<Item = (usize, &Operation)> + Clone {
        self.live().filter(|(_, operation)| operation.is_attended)
    }

    /// What the program itself waits for.
    pub(super) fn awaited(&self) -> impl Iterator<Item = (usize, &Operation)> + Clone {
        self.attended().filter(|(_, operation)| operation.owner.is_none())
    }

    /// Whether it can see in which order those end, even if none says so.
    pub(super) fn awaits_several(&self) -> bool {
        self.polling.awaited > 1 && !self.joins.is_holding()
    }

    pub(super) fn open_collective(&mut self, name: Option<Name>) -> Option<&mut OpenCollective> {
        self.open_collectives.iter_mut().find(|open| Some(open.name) == name)
    }
}

/// A fork that was decided without a message, or an ending, that might have come before it.
pub(super) struct Listener {
    pub(super) place: usize,
    pub(super) wanted: Wanted,
    pub(super) sources: Ranks,
    /// It would also have made a difference if one of them had returned.
    pub(super) hears_returns: bool,
}

/// What a step has shown about the steps before it.
#[derive(Default)]
pub(super) struct Effects {
    /// The ranks whose steps it does not commute with, beyond its fork.
    pub(super) disturbs: Ranks,
    /// The places of the forks that would have had more steps, had they waited.
    pub(super) incomplete_forks: Vec<usize>,
    /// The ranks of those among them that have raced with an access.
    pub(super) racing_ranks: Ranks,
    /// The window or the lock at which it does not commute with other accesses.
    pub(super) object: Option<u64>,
    pub(super) past: Past,
}

/// Why a run ends early.
#[derive(Clone, Debug)]
pub(super) enum Abort {
    /// The run fails, and this is why.
    Fault(Fault, String),
    /// The program does something whose other outcomes the checker cannot reach.
    Uncheckable {
        rank: usize,
        what: &'static str,
    },
    /// The engine has no room to buffer a send, so this run cannot happen.
    Impossible,
    /// The rank has dropped an operation that is overtaken, or got the answer to it. Another run has its result given
    /// first, as a real one would.
    Redundant,
    Refine(Refinement),
}

#[derive(Default)]
pub(super) struct State {
    pub(super) setup: Setup,
    pub(super) members: Vec<Member>,
    /// For each rank.
    pub(super) listeners: Vec<Vec<Listener>>,
    pub(super) effects: Effects,
    pub(super) events: Vec<Event>,
    /// A hash of all that the ranks have started and sent, and of how they have ended.
    pub(super) record: u64,
    /// One of the messages alone, in any order.
    pub(super) output: u64,
    /// One of those that were buffered.
    pub(super) buffered: u64,
    /// How many operations have given the program something.
    pub(super) results: u32,
    /// How often ranks have told their states.
    pub(super) hints: u32,
    pub(super) claims: Vec<Claim>,
    pub(super) regions: Regions,
    /// Some collective has failed.
    pub(super) has_failed_collective: bool,
    /// Some rank has begun to shrink the job.
    pub(super) has_shrunk: bool,
    /// Some receive has been dropped too late to fail its send.
    pub(super) has_lost_message: bool,
    /// A lost message that no receive will report.
    pub(super) second_loss: Option<Id>,
    pub(super) assumptions: BTreeSet<Assumption>,
    /// There has been a tick since the job last moved.
    pub(super) has_ticked: bool,
    /// The first error that a rank returned.
    pub(super) error: Option<(usize, String)>,
    pub(super) abort: Option<Abort>,
    /// The run is over, and the ranks are to drop what they hold.
    pub(super) is_over: bool,
}

impl State {
    pub(super) fn new(ranks: usize, setup: Setup) -> Self {
        let member = |rank| Member {
            history: History::new(digest(setup.classes.role(rank))),
            joins: Joins::new(setup.order),
            ..Member::default()
        };
        let members = (0..ranks).map(member).collect();
        let listeners = (0..ranks).map(|_| Vec::new()).collect();
        Self { setup, members, listeners, ..Self::default() }
    }

    pub(super) fn refine(&mut self, refinement: Refinement) {
        self.abort.get_or_insert(Abort::Refine(refinement));
    }

    /// The rank does something whose other outcomes the checker cannot reach.
    pub(super) fn give_up(&mut self, rank: usize, what: &'static str) {
        self.abort.get_or_insert(Abort::Uncheckable { rank, what });
    }

    pub(super) fn get(&self, id: Id) -> &Operation {
        &self.members[id.rank].operations[id.serial]
    }

    pub(super) fn get_mut(&mut self, id: Id) -> &mut Operation {
        &mut self.members[id.rank].operations[id.serial]
    }

    pub(super) fn record(&mut self, hash: u64) {
        self.record = digest((self.record, hash));
    }

    /// Tells the listeners at rank `to` that `hears`, unless `past` depends on them, of news from
    /// rank `from`.
    pub(super) fn announce(
        &mut self,
        (from, to): (usize, usize),
        past: &Past,
        hears: impl Fn(&Listener) -> bool,
    ) {
        let is_late = |listener: &mut Listener| {
            listener.sources.has(from) && !past.contains(listener.place) && hears(listener)
        };
        let late = self.listeners[to].extract_if(.., is_late);
        self.effects.incomplete_forks.extend(late.map(|listener| listener.place));
    }

    /// The message has been received, or never will be.
    pub(super) fn discard(&mut self, message: Id) {
        let send = self.get_mut(message);
        if send.stage == OperationStage::Gone {
            send.past = Past::new();
        }
        if let Some(&Outgoing { to, .. }) = send.outgoing() {
            self.members[to.index()].mail.retain(|&other| other != message);
        }
    }

    /// A collective has failed. Which of a slower rank's calls that reaches depends on timing.
    pub(super) fn note_failed_collective(&mut self) {
        if !std::mem::replace(&mut self.has_failed_collective, true) {
            self.effects.disturbs = Ranks::ALL;
        }
    }

    pub(super) fn end_rank(&mut self, rank: usize, activity: Activity) {
        let takes_regions = activity.is_lost() && self.regions.are_used();
        if takes_regions || self.members.iter().any(Member::is_shrinking) {
            self.effects.disturbs = Ranks::ALL;
        }
        self.note_ending(rank, activity);
        self.members[rank].activity = activity;
        self.record(!(2 * rank as u64 + u64::from(activity.is_lost())));
        let past = self.members[rank].past.clone();
        for to in 0..self.members.len() {
            self.announce((rank, to), &past, |listener| {
                activity.is_lost() || listener.hears_returns
            });
        }
    }
}
