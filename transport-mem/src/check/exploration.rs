//! From searches to a conclusion: which are made, and what they share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use convoke_core::transport::Profile;
use convoke_heap::Limits;

use super::Conclusion;
use super::budget::Budget;
use super::forks::Rules;
use super::joins::Order;
use super::path::Terms;
use super::polling::Loops;
use super::search::Search;
use super::setup::{Classes, Refinement, Refinements};
use super::step::Ranks;
use super::subject::Subject;
use super::tree::lock;
use super::verdict::Assumption;
use super::worker::Worker;

/// The random runs that test a program's hints, beside those of the search.
const TRIALS: u64 = 200;

/// What a thread is to do with its subject.
pub(super) type Task<'a> = &'a (dyn Fn(&dyn Subject) + Sync);
/// Has each thread of the check do a task, and waits for them all.
pub(super) type ThreadPool<'a> = &'a dyn Fn(Task<'_>);

type Job<'a> = &'a (dyn Fn(&mut Worker<'_>) -> Result<(), Halt> + Sync);

/// Why a search ends early.
pub(super) enum Halt {
    Concluded(Conclusion),
    Refine(Refinement),
}

pub(super) struct Exploration {
    pub(super) ranks: usize,
    pub(super) limits: Limits,
    pub(super) profile: Profile,
    pub(super) terms: Terms,
    pub(super) budget: Budget,
    pub(super) classes: Arc<Classes>,
    /// The one that the search begins with.
    pub(super) order: Option<Order>,
    pub(super) refinements: Arc<Refinements>,
    pub(super) loops: Arc<Loops>,
    pub(super) findings: Mutex<Findings>,
    #[cfg(test)]
    pub(super) forgets: fn(&mut super::state::Effects),
}

/// What holds for all searches with the same refinements.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) assumptions: BTreeSet<Assumption>,
    /// What ranks have done in each situation.
    pub(super) behaviours: HashMap<u64, u64>,
    /// The reductions whose closures have all had all operands.
    pub(super) compared: HashSet<u64>,
    /// Some run has been made twice.
    pub(super) has_repeated: bool,
}

impl Exploration {
    pub(super) fn assume(&self, assumption: Assumption) {
        lock(&self.findings).assumptions.insert(assumption);
    }

    pub(super) fn explore(&mut self, pool: ThreadPool<'_>, crashes: u32) -> Conclusion {
        let why = loop {
            match self.prove(pool, crashes) {
                Ok(()) => return Conclusion::Proved,
                Err(Halt::Concluded(Conclusion::Stopped(why))) => break why,
                Err(Halt::Concluded(conclusion)) => return conclusion,
                Err(Halt::Refine(refinement)) if self.refine(refinement.clone()) => {}
                Err(Halt::Refine(_)) => {
                    break "a loop that polls ends, although nothing that it looks for has come"
                        .into();
                }
            }
        };
        while self.budget.has_time_limit() {
            match self.each(pool, &|worker| worker.random_walk(self.terms, u64::MAX)) {
                Err(Halt::Concluded(failed @ Conclusion::Failed(_))) => return failed,
                Err(Halt::Refine(refinement)) if self.refine(refinement.clone()) => {}
                _ => break,
            }
        }
        Conclusion::Stopped(why)
    }

    /// Returns whether it was new.
    fn refine(&mut self, refinement: Refinement) -> bool {
        // Only the search itself has to begin again for these.
        match refinement {
            Refinement::RanksAreDisturbed | Refinement::CreditIsTight => {
                lock(&self.findings).compared.clear()
            }
            _ => (self.loops, self.findings) = Default::default(),
        }
        Arc::make_mut(&mut self.refinements).refine(refinement)
    }

    fn prove(&self, pool: ThreadPool<'_>, crashes: u32) -> Result<(), Halt> {
        let mut is_cut = self.search(pool, self.terms)?;
        // The proof is complete without these runs.
        self.once(pool, &|worker| {
            worker.run_on_time()?;
            let is_hinted = !lock(&self.findings).behaviours.is_empty();
            worker.random_walk(self.terms, if is_hinted { TRIALS } else { 0 })
        })?;
        let crashes = self.ranks.min(crashes as usize);
        for victims in Ranks::choose(crashes, self.ranks).into_iter().filter(|_| crashes > 0) {
            let rules = Rules { victims, ..self.terms.rules };
            is_cut |= self.search(pool, Terms { rules, stops_at_error: false, ..self.terms })?;
        }
        let why =
            "no run fails within the bounds on misses and timeouts, but they have cut runs off";
        if is_cut { Err(Halt::Concluded(Conclusion::Stopped(why.into()))) } else { Ok(()) }
    }

    /// Returns whether a bound has cut off a run.
    fn search(&self, pool: ThreadPool<'_>, terms: Terms) -> Result<bool, Halt> {
        #[cfg_attr(not(test), allow(unused_mut, reason = "only a test plants a bug"))]
        let mut search = Search::new(terms, self.refinements.disturbed);
        #[cfg(test)]
        (search.forgets = self.forgets);
        self.each(pool, &|worker| worker.search(&search)).map(|()| search.is_cut())
    }

    /// One search to its end, with none of the runs beside it.
    #[cfg(test)]
    pub(super) fn search_alone(&mut self, subject: &dyn Subject) {
        while let Err(halt) = self.search(&|job| job(subject), self.terms) {
            let Halt::Refine(refinement) = halt else { panic!("the search has stopped") };
            assert!(self.refine(refinement));
        }
    }

    pub(super) fn replay(&self, pool: ThreadPool<'_>, token: &str) -> Conclusion {
        match self.once(pool, &|worker| Err(Halt::Concluded(worker.replay(token)))) {
            Err(Halt::Concluded(conclusion)) => conclusion,
            _ => unreachable!("a pool has a thread"),
        }
    }

    /// Has one thread do the `job`.
    fn once(&self, pool: ThreadPool<'_>, job: Job<'_>) -> Result<(), Halt> {
        let job = Mutex::new(Some(job));
        self.each(pool, &|worker| { lock(&job).take() }.map_or(Ok(()), |job| job(worker)))
    }

    /// Has every thread do the `job`. A failure counts before any other reason to halt.
    fn each(&self, pool: ThreadPool<'_>, job: Job<'_>) -> Result<(), Halt> {
        let halts = Mutex::new(Vec::new());
        self.budget.resume();
        pool(&|subject| {
            if let Err(halt) = job(&mut Worker::new(self, subject)) {
                lock(&halts).push(halt);
                self.budget.interrupt();
            }
        });
        let rank = |halt: &Halt| !matches!(halt, Halt::Concluded(Conclusion::Failed(_)));
        std::mem::take(&mut *lock(&halts)).into_iter().min_by_key(rank).map_or(Ok(()), Err)
    }
}
