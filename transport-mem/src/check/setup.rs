//! What is fixed before a run begins.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::closures::Closures;
use super::joins::Order;
use super::polling::Loops;
use super::step::{Action, Id, Ranks, Step};

/// The same in every run, thread and process.
pub(super) fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

#[derive(Clone, Default)]
pub(super) struct Setup {
    pub(super) buffering: Buffering,
    pub(super) refinements: Arc<Refinements>,
    pub(super) loops: Arc<Loops>,
    /// Without one, all that another crate joins is a race.
    pub(super) order: Option<Order>,
    /// With the operands of an earlier run of the same steps, if it is to compare closures.
    pub(super) closures: Closures,
    pub(super) classes: Arc<Classes>,
    /// Nothing looks at what ranks return, so all that have are in one state.
    pub(super) ignores_values: bool,
    /// Some rank may, and can do so between its last operation and its return.
    pub(super) may_crash: bool,
}

/// Which sends the engines buffer. They must know when a send starts, so a run that decides to
/// buffer one is begun again.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Buffering {
    #[default]
    None,
    Only(Vec<Id>),
    /// So many of 256, by lot.
    Share {
        seed: u64,
        share: u64,
    },
    /// All that there is room for, and those are complete at once. This is the run of a job on a
    /// fast and idle machine, so its timers also end in order, however many deadlines that takes.
    All,
}

impl Buffering {
    /// What a run needs that takes these `steps`.
    pub(super) fn of(steps: impl Iterator<Item = Step>) -> Self {
        Self::Only(
            steps.filter(|step| step.action == Action::Buffer).map(|step| step.own).collect(),
        )
    }

    pub(super) fn covers(&self, send: Id) -> bool {
        match self {
            Self::None => false,
            Self::Only(sends) => sends.contains(&send),
            Self::Share { seed, share } => digest((seed, send)) % 256 < *share,
            Self::All => true,
        }
    }
}

/// The search begins with the cheapest view of a program. A run that refutes it ends with one of these, and the search
/// begins again.
#[derive(Clone, Debug)]
pub(super) enum Refinement {
    /// A request does more than wait for what it began with, so the order of its steps among its rank's may matter.
    /// Or a send is dropped, so it may matter that a receive is matched some time before it ends.
    StepsRace,
    /// So may the order in which the operations end that another crate joins at these sites.
    JoinsRace(Vec<u64>),
    /// A loop that was taken for endless has ended by itself.
    LoopEnds,
    /// Steps disturb ranks that they were thought not to, where states were merged.
    RanksAreDisturbed,
    /// The credit can be used up, so states differ by what has been buffered.
    CreditIsTight,
}

#[derive(Clone, Default)]
pub(super) struct Refinements {
    pub(super) steps_race: bool,
    pub(super) racing_joins: Vec<u64>,
    pub(super) loops_are_long: bool,
    pub(super) disturbed: Ranks,
    pub(super) is_credit_tight: bool,
}

impl Refinements {
    /// Returns whether there was anything new in it.
    pub(super) fn refine(&mut self, refinement: Refinement) -> bool {
        let set = |flag: &mut bool| !std::mem::replace(flag, true);
        match refinement {
            Refinement::StepsRace => set(&mut self.steps_race),
            Refinement::JoinsRace(sites) => {
                self.racing_joins.extend(sites);
                true
            }
            // A request may have told it to.
            Refinement::LoopEnds => set(&mut self.steps_race) || set(&mut self.loops_are_long),
            Refinement::RanksAreDisturbed => {
                std::mem::replace(&mut self.disturbed, Ranks::ALL) != Ranks::ALL
            }
            Refinement::CreditIsTight => set(&mut self.is_credit_tight),
        }
    }
}

/// The sets of ranks that are alike.
#[derive(Clone, Debug, Default)]
pub(super) struct Classes(pub(super) Vec<Ranks>);

impl Classes {
    pub(super) fn of(&self, rank: usize) -> Option<usize> {
        self.0.iter().position(|class| class.has(rank))
    }

    /// A number that it shares only with the ranks that are like it.
    pub(super) fn role(&self, rank: usize) -> u64 {
        self.of(rank).map_or(rank, |class| Ranks::LIMIT as usize + class) as u64
    }
}
