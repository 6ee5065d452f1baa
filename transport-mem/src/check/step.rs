//! The steps of a run: everything that timing decides.

use std::ops::BitOrAssign;

/// A set of ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Ranks(u64);

impl Ranks {
    pub(super) const LIMIT: u32 = u64::BITS;
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(!0);

    pub(super) fn only(rank: usize) -> Self {
        Self(1 << rank)
    }

    pub(super) fn of(ranks: impl IntoIterator<Item = usize>) -> Self {
        Self(ranks.into_iter().fold(0, |set, rank| set | 1 << rank))
    }

    /// Every set of `count` of the first so many `ranks`.
    pub(super) fn choose(count: usize, ranks: usize) -> Vec<Self> {
        let Some(fewer) = count.checked_sub(1) else { return vec![Self::NONE] };
        let with =
            |last| Self::choose(fewer, last).into_iter().map(move |set| Self(set.0 | 1 << last));
        (fewer..ranks).flat_map(with).collect()
    }

    pub(super) fn has(self, rank: usize) -> bool {
        self.meets(Self::only(rank))
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub(super) fn without(self, rank: usize) -> Self {
        Self(self.0 & !(1 << rank))
    }
}

impl BitOrAssign for Ranks {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A rank's `serial`th send, receive, probe or timer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Id {
    pub(super) rank: usize,
    pub(super) serial: usize,
}

impl Id {
    /// For a step that is about no single operation.
    pub(super) fn of_rank(rank: usize) -> Self {
        Self { rank, serial: 0 }
    }
}

/// What happens to a step's `own` operation, or to its rank. The letter stands for it in a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(super) enum Action {
    /// The rank starts its program.
    Begin = b'b',
    /// A receive or probe gets the message `other`.
    Take = b't',
    /// It is matched with that message, and goes no further for now.
    Bind = b'n',
    /// It gets that message, so that the send completes, and its own result comes later.
    Advance = b'v',
    /// It learns that the rank of `other` has ended.
    Notice = b'l',
    /// It learns that every other rank has.
    Despair = b'd',
    /// An operation that has nothing left to wait for gives its result.
    End = b'e',
    /// A send is complete before it is matched.
    Buffer = b'u',
    /// A send that has failed for want of a receiver had been buffered in good time.
    Pardon = b'a',
    /// An operation that is being dropped goes without a match.
    Withdraw = b'w',
    /// A receive that is being dropped has just been matched with `other`, whose send fails.
    Spoil = b's',
    /// The same, but the send completes, and so its message is lost.
    Lose = b'o',
    /// An access to a window or a shared memory takes effect, or a request for a lock reaches its keeper.
    Perform = b'x',
    /// The same, and it can only give what it gave last time.
    Repeat = b'r',
    /// A timer ends.
    Fire = b'f',
    /// A `try_probe` finds nothing.
    Miss = b'm',
    /// The rank's `test` gives up.
    Lapse = b'p',
    Crash = b'c',
    /// Nothing else can happen, so time passes for the engines, which compare their collectives.
    Tick = b'k',
    /// Nothing else can happen, ever.
    Hang = b'h',
}

impl Action {
    /// Whether the step's `other` is a message.
    pub(super) fn has_message(self) -> bool {
        matches!(self, Self::Take | Self::Bind | Self::Advance | Self::Spoil | Self::Lose)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub(super) action: Action,
    pub(super) own: Id,
    pub(super) other: Id,
}

impl Step {
    pub(super) fn new(action: Action, own: Id) -> Self {
        Self { action, own, other: Id::default() }
    }

    /// A job that can go on only by such a step is stuck.
    pub(super) fn is_optional(self) -> bool {
        matches!(self.action, Action::Buffer | Action::Crash)
    }

    /// Its rank gets nothing by it.
    pub(super) fn is_idle(self) -> bool {
        use Action::{Fire, Lapse, Miss, Repeat, Withdraw};
        matches!(self.action, Fire | Lapse | Miss | Repeat | Withdraw)
    }

    /// It is bound to happen, and brings the job further.
    pub(super) fn is_progress(self) -> bool {
        !self.is_optional()
            && !self.is_idle()
            && !matches!(self.action, Action::Spoil | Action::Lose)
    }
}

/// Steps of one rank, any of which changes what the others would do.
#[derive(Clone, Debug)]
pub(super) struct Fork {
    pub(super) steps: Vec<Step>,
    pub(super) scope: Scope,
    /// A step that is not possible yet may join these, and no message or ending would show that.
    pub(super) is_open: bool,
    /// A message or an ending may add to them.
    pub(super) listens: bool,
}

impl Fork {
    pub(super) fn is_choice(&self) -> bool {
        self.steps.len() > 1 || self.is_open || self.listens
    }
}

/// What a fork decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// One operation. The rank cannot tell in which order it ends among the others.
    Operation,
    /// What the rank does next.
    Rank,
    /// What happens when nothing else can.
    Job,
}

impl Scope {
    pub(super) fn is_job(self) -> bool {
        self == Self::Job
    }
}
