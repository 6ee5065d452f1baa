//! What the checker knows of a job, beside what its engines do.

use std::task::Waker;

use convoke_core::endpoint::{Arrival, Handle, Intent, Outgoing, Wanted};
use convoke_core::internals::{Context, Place, Transfer};
use convoke_core::{Call, Instant, Rank, Result};
use fixedbitset::FixedBitSet;

use super::step::{Id, Ranks};
use super::trace::Event;

/// Places in the search's stack: the steps without which something would not have happened.
///
/// That a send has waited for its receive does not count, since it might have been buffered.
pub(super) type Past = FixedBitSet;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Transfer(Transfer),
    Timer(Instant),
    /// A shrink. The engines agree at once, as soon as all that live have called it.
    Agreement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// A receive or probe that the engine has not been told of.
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

/// What budgets count misses and timeouts by, since a loop builds a new operation for each turn.
pub(super) type Selector = Option<(bool, Option<Rank>, Context, Option<u32>)>;

pub(super) struct Operation {
    pub(super) kind: Kind,
    /// That of the collective which it is a part of.
    pub(super) call: Option<Call>,
    pub(super) stage: Stage,
    /// The engine's.
    pub(super) handle: Handle,
    pub(super) outcome: Option<Outcome>,
    /// For a receive, its message.
    pub(super) message: Option<Id>,
    /// Whether a receive has taken the send.
    pub(super) is_matched: bool,
    /// For a send, the first of its receiver's operations to start after a probe had shown it.
    pub(super) seen_by: usize,
    /// For a send, whether the engine is to buffer it.
    pub(super) is_eager: bool,

    pub(super) waker: Option<Waker>,
    pub(super) place: Place,
    pub(super) is_racing: bool,
    /// The rank's round in which it was last polled.
    pub(super) round: u64,
    /// It is among those that the rank now waits for.
    pub(super) is_attended: bool,
    /// It has been waited for together with another, whose fate its failure would change.
    pub(super) is_joined: bool,
    /// It has been awaited, and the rank has not paused since it started.
    pub(super) is_hasty: Option<bool>,

    pub(super) past: Past,
    /// When it started, on its rank's clock.
    pub(super) since: Instant,
}

impl Operation {
    pub(super) fn transfer(&self) -> Option<&Transfer> {
        match &self.kind {
            Kind::Transfer(transfer) => Some(transfer),
            Kind::Timer(_) | Kind::Agreement => None,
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
    pub(super) fn collective(&self) -> Option<(Context, u32)> {
        let envelope = self.transfer()?.envelope();
        envelope.context.is_collective().then_some((envelope.context, envelope.tag))
    }

    /// The peer whose side of it can move only while it is polled.
    pub(super) fn dependant(&self) -> Ranks {
        let moves = self.outgoing().is_some() || self.collective().is_some();
        let peer = self.transfer().and_then(Transfer::peer).filter(|_| moves);
        peer.map_or(Ranks::NONE, |peer| Ranks::only(peer.index()))
    }

    pub(super) fn selector(&self) -> Selector {
        let (transfer, any_tag) = (self.transfer()?, self.wanted().is_some_and(|w| w.0.any_tag));
        let (envelope, sends) = (transfer.envelope(), self.outgoing().is_some());
        Some((sends, transfer.peer(), envelope.context, (!any_tag).then_some(envelope.tag)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Activity {
    #[default]
    Unborn,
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

#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Spent {
    pub(super) misses: u32,
    pub(super) timeouts: u32,
}

/// A miss or a timeout, since an operation like its own last ended.
pub(super) struct Setback {
    pub(super) selector: Selector,
    pub(super) is_timeout: bool,
    pub(super) place: usize,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) activity: Activity,
    pub(super) operations: Vec<Operation>,
    /// The serial numbers of those that are not gone, in order.
    pub(super) live: Vec<usize>,
    /// The sends to this rank that have not been received, in the order started.
    pub(super) mail: Vec<Id>,
    /// The lost ranks that a wildcard has reported.
    pub(super) reported: Ranks,
    pub(super) setbacks: Vec<Setback>,

    /// Counts the times that the rank has been asked what it waits for.
    pub(super) round: u64,
    /// How many separate futures have been polled in this round.
    pub(super) awaited: u32,
    /// An operation has had its first poll of this round, since a future was last counted.
    pub(super) has_polled: bool,
    /// An operation has started or ended in this round.
    pub(super) has_moved: bool,
    /// Its `test` is to give up.
    pub(super) has_lapsed: bool,

    /// It runs only for timers, misses and looks at it, and catches up with a message's sender.
    pub(super) clock: Instant,
    /// Misses since it last got anything.
    pub(super) idleness: u32,
    pub(super) past: Past,
    /// The pasts of its running collectives, which know nothing of what they are joined with.
    pub(super) strands: Vec<((Context, u32), Past)>,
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
    pub(super) hasty: Vec<usize>,
    pub(super) past: Past,
}

/// Why a run ends early.
#[derive(Clone, Debug)]
pub(super) enum Mishap {
    Panic {
        rank: usize,
        message: String,
    },
    /// The program does something whose other outcomes the checker cannot reach.
    Uncheckable {
        rank: usize,
        what: &'static str,
    },
    /// The engine has no room to buffer a send, so this run cannot happen.
    Impossible,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) members: Vec<Member>,
    /// For each rank.
    pub(super) listeners: Vec<Vec<Listener>>,
    pub(super) effects: Effects,
    pub(super) events: Vec<Event>,
    /// A hash of all that the ranks have started and sent, and of how they have ended.
    pub(super) history: u64,
    /// Some collective has failed.
    pub(super) is_spoiled: bool,
    /// The last step was a tick.
    pub(super) has_ticked: bool,
    /// The first error that a rank returned.
    pub(super) error: Option<(usize, String)>,
    pub(super) mishap: Option<Mishap>,
    /// The run is over, and the ranks are to drop what they hold.
    pub(super) is_over: bool,
}

impl State {
    pub(super) fn new(ranks: usize) -> Self {
        let members = (0..ranks).map(|_| Member::default()).collect();
        Self { members, listeners: (0..ranks).map(|_| Vec::new()).collect(), ..Self::default() }
    }

    pub(super) fn get(&self, id: Id) -> &Operation {
        &self.members[id.rank].operations[id.serial]
    }

    pub(super) fn get_mut(&mut self, id: Id) -> &mut Operation {
        &mut self.members[id.rank].operations[id.serial]
    }

    pub(super) fn record(&mut self, hash: u64) {
        self.history = (self.history.rotate_left(5) ^ hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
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
        self.effects.hasty.extend(late.map(|listener| listener.place));
    }

    /// The message has been received, or never will be.
    pub(super) fn discard(&mut self, message: Id) {
        let send = self.get_mut(message);
        if send.stage == Stage::Gone {
            send.past = Past::new();
        }
        if let Some(&Outgoing { to, .. }) = send.outgoing() {
            self.members[to.index()].mail.retain(|&other| other != message);
        }
    }

    /// A collective has failed. Which of a slower rank's calls that reaches depends on timing.
    pub(super) fn spoil(&mut self) {
        if !std::mem::replace(&mut self.is_spoiled, true) {
            self.effects.disturbs = Ranks::ALL;
        }
    }

    pub(super) fn end_rank(&mut self, rank: usize, activity: Activity) {
        if self.members.iter().any(Member::is_shrinking) {
            self.effects.disturbs = Ranks::ALL;
        }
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
