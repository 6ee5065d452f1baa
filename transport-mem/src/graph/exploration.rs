//! Every order of events: a breadth-first search that merges equal states.
//!
//! The moves between states are kept. Peeling off the states that no move leads to, again and again,
//! then leaves those that lie on or after a cycle, and gives the cheapest and the dearest way to each
//! of the others.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use convoke_core::graph::{Id, Node};
use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::states::{Move, Space};
use super::{Failure, Fault, Snapshot, Trial};

/// What holds for every order of events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proof {
    /// The distinct states of the whole network.
    pub states: usize,
    /// If the nodes halt: the distinct states in which they can end.
    pub endings: usize,
    /// If they halt: the fewest and the most messages of their own.
    pub messages: RangeInclusive<u64>,
    /// If they do not: the most periods in which any can be wrong, from the start or the last mishap.
    pub periods: u64,
    /// The most messages that can be on one link one way at once.
    pub backlog: usize,
}

impl Trial<'_> {
    /// Shows that in every order of delivery all nodes halt, every channel ends empty, and `judge`
    /// accepts the result. A timer may run out at any moment.
    ///
    /// If the nodes do not halt, it shows that from some time on `judge` accepts every state. It then
    /// assumes that time passes in periods: in each, every timer runs out once and every message
    /// arrives, in any order.
    pub fn explore<N: Node>(
        &self,
        make: impl FnMut(Id) -> N,
        judge: impl Fn(&Snapshot<'_, N>) -> Result<(), String>,
    ) -> Result<Proof, Failure> {
        let at_once = |fault| Failure { fault, path: Vec::new(), states: 0 };
        self.admit::<N>().map_err(at_once)?;
        let mut space = Space::new(self);
        let first = space.first(make).map_err(at_once)?;
        let mut search = Search { space, found: Found::new(&first), judge };
        search.expand_all(self.max_memory)?;
        search.conclude()
    }
}

/// In a move's word, beside the state that it leads to: it counts towards the cost.
const COSTS: u32 = 1 << 31;

struct Found {
    width: usize,
    words: Vec<u32>,
    table: HashTable<u32>,
    /// The state from which each was first reached.
    parents: Vec<u32>,
    /// Where each state's moves end, in `moves`. Mishaps are not among them.
    bounds: Vec<usize>,
    moves: Vec<u32>,
}

impl Found {
    fn new(first: &[u32]) -> Self {
        let mut found = Self {
            width: first.len(),
            words: Vec::new(),
            table: HashTable::new(),
            parents: Vec::new(),
            bounds: vec![0],
            moves: Vec::new(),
        };
        found.add(first, 0);
        found
    }

    fn len(&self) -> usize {
        self.parents.len()
    }

    fn get(&self, index: usize) -> &[u32] {
        &self.words[index * self.width..][..self.width]
    }

    fn add(&mut self, state: &[u32], parent: usize) -> u32 {
        let (Self { width, words, table, parents, .. }, hasher) = (self, FixedState::default());
        let get = |&index: &u32| &words[index as usize * *width..][..*width];
        let next = parents.len() as u32;
        let entry =
            table.entry(hasher.hash_one(state), |i| get(i) == state, |i| hasher.hash_one(get(i)));
        let index = *entry.or_insert(next).get();
        if index == next {
            words.extend(state);
            parents.push(parent as u32);
        }
        index
    }

    fn moves(&self, index: usize) -> impl Iterator<Item = (usize, u32)> {
        let moves = &self.moves[self.bounds[index]..self.bounds[index + 1]];
        moves.iter().map(|word| ((word & !COSTS) as usize, u32::from(word & COSTS != 0)))
    }

    /// With what the peeling will need.
    fn memory(&self) -> usize {
        4 * (self.words.len() + self.moves.len()) + 40 * self.len()
    }

    /// For each state, the least and the greatest cost of a way to it, unless a cycle is on one.
    fn peel(&self) -> Vec<Option<(u32, u32)>> {
        let mut ways_in = vec![0u32; self.len()];
        self.moves.iter().for_each(|word| ways_in[(word & !COSTS) as usize] += 1);
        let mut free: Vec<_> = (0..self.len()).filter(|&index| ways_in[index] == 0).collect();
        let mut costs = vec![(u32::MAX, 0); self.len()];
        free.iter().for_each(|&index| costs[index] = (0, 0));
        while let Some(index) = free.pop() {
            let (least, most) = costs[index];
            for (next, cost) in self.moves(index) {
                costs[next] = (costs[next].0.min(least + cost), costs[next].1.max(most + cost));
                ways_in[next] -= 1;
                free.extend((ways_in[next] == 0).then_some(next));
            }
        }
        costs.into_iter().zip(ways_in).map(|(costs, left)| (left == 0).then_some(costs)).collect()
    }
}

struct Search<'t, 'n, N: Node, J> {
    space: Space<'t, 'n, N>,
    found: Found,
    judge: J,
}

impl<N: Node, J: Fn(&Snapshot<'_, N>) -> Result<(), String>> Search<'_, '_, N, J> {
    fn expand_all(&mut self, max_memory: usize) -> Result<(), Failure> {
        let (mut moves, mut state, mut next) = (Vec::new(), Vec::new(), Vec::new());
        let mut index = 0;
        while index < self.found.len() {
            self.found.get(index).clone_into(&mut state);
            self.space.moves(&state, &mut moves);
            if moves.is_empty() {
                let judge = |()| (self.judge)(&self.space.snapshot(&state)).map_err(Fault::Wrong);
                let end = self.space.check_end(&state).and_then(judge);
                end.map_err(|fault| self.failure(fault, index))?;
            }
            for &step in &moves {
                next.clone_from(&state);
                if let Err(fault) = self.space.make(&mut next, step) {
                    let mut failure = self.failure(fault, index);
                    failure.path.push(self.space.describe(&state, step));
                    return Err(failure);
                }
                let word = self.found.add(&next, index);
                if step != Move::Inject {
                    self.found
                        .moves
                        .push(word | if self.space.costs(&state, step) { COSTS } else { 0 });
                }
                if self.found.memory() + self.space.memory() > max_memory || word + 1 == COSTS {
                    // A node that keeps sending to one that has halted never comes to an end.
                    let undelivered = |at| Some((self.space.undelivered(self.found.get(at))?, at));
                    let (fault, at) =
                        (0..index).find_map(undelivered).unwrap_or((Fault::TooLarge, 0));
                    return Err(self.failure(fault, at));
                }
            }
            self.found.bounds.push(self.found.moves.len());
            index += 1;
        }
        Ok(())
    }

    fn conclude(&mut self) -> Result<Proof, Failure> {
        let (mut least, mut most, mut endings, mut periods) = (u32::MAX, 0, 0, 0);
        let mut verdicts = HashMap::default();
        for (index, costs) in self.found.peel().into_iter().enumerate() {
            let state = self.found.get(index);
            if N::HALTS {
                let Some(costs) = costs else { return Err(self.failure(Fault::Endless, index)) };
                if self.found.moves(index).next().is_none() {
                    (least, most, endings) = (least.min(costs.0), most.max(costs.1), endings + 1);
                }
                continue;
            }
            let judge = || (self.judge)(&self.space.snapshot(state));
            match (verdicts.entry(self.space.looks(state)).or_insert_with(judge), costs) {
                (Ok(()), _) => {}
                (Err(_), Some((_, most))) => periods = periods.max(u64::from(most) + 1),
                (Err(objection), None) => {
                    return Err(self.failure(Fault::Unsettled(objection.clone()), index));
                }
            }
        }
        let (states, messages) = (self.found.len(), least.min(most).into()..=most.into());
        Ok(Proof { states, endings, messages, periods, backlog: self.space.backlog() })
    }

    fn failure(&mut self, fault: Fault, mut index: usize) -> Failure {
        let (mut path, mut moves) = (Vec::new(), Vec::new());
        while index != 0 {
            let parent = self.found.parents[index] as usize;
            let (before, after) = (self.found.get(parent), self.found.get(index));
            self.space.moves(before, &mut moves);
            let step = moves.iter().copied().find(|&step| {
                let mut next = before.to_vec();
                self.space.make(&mut next, step).is_ok() && next == after
            });
            path.extend(step.map(|step| self.space.describe(before, step)));
            index = parent;
        }
        path.reverse();
        Failure { fault, path, states: self.found.len() }
    }
}
