//! What a run should cost. The graph has n nodes and m edges, and D is the root's greatest distance.

use std::fmt;

use serde::Serialize;

use super::catalogue::Algorithm::*;
use super::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Bound {
    Exactly,
    AtMost,
    /// Other timing may take more.
    AtMostInLockStep,
    /// No promise for a single run.
    About,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Figure {
    pub(super) bound: Bound,
    formula: &'static str,
    pub(super) value: u128,
}

#[derive(Serialize)]
pub(super) struct Theory {
    /// For heal, in each period.
    pub(super) messages: Figure,
    /// In lock step. For heal, the periods that it takes to settle.
    pub(super) rounds: Figure,
}

impl Figure {
    /// Whether a run may take `count`.
    #[cfg(test)]
    pub(super) fn allows(&self, count: u64, lock_step: bool) -> bool {
        match self.bound {
            Bound::Exactly => self.value == count.into(),
            Bound::AtMost => self.value >= count.into(),
            Bound::AtMostInLockStep => self.value >= count.into() || !lock_step,
            Bound::About => true,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = match self.bound {
            Bound::Exactly => "exactly",
            Bound::AtMost => "at most",
            Bound::AtMostInLockStep => "in lock step at most",
            Bound::About => "of the order of",
        };
        write!(f, "{bound} {} = {}", self.formula, self.value)
    }
}

impl Problem {
    pub(super) fn theory(&self) -> Theory {
        let figure = |bound| move |formula, value| Figure { bound, formula, value };
        let [exactly, at_most, in_lock_step, about] =
            [Bound::Exactly, Bound::AtMost, Bound::AtMostInLockStep, Bound::About].map(figure);
        let (n, m) = (self.nodes() as u128, self.edges() as u128);
        let depth = u128::from(self.depth(self.root));
        let d = if m == 0 { 0 } else { u128::from(self.diameter_bound.max(1)) };
        let log = u128::from(n.next_power_of_two().ilog2());
        let n_log_n = (5.0 * n as f64 * (n as f64).log2()) as u128;
        let (messages, rounds) = match self.algorithm {
            Lcr => {
                (exactly("n + Σ hops to an id as high", n + self.lcr_hops()), exactly("2n", 2 * n))
            }
            Hs => {
                (at_most("8n(⌈log₂ n⌉ + 1) + 2n", 8 * n * (log + 1) + 2 * n), at_most("8n", 8 * n))
            }
            Floodmax => (exactly("2md", 2 * m * d), exactly("d", d)),
            FloodmaxOpt => (at_most("2md", 2 * m * d), exactly("d", d)),
            TreeWave => (exactly("n − 1", n - 1), exactly("D", depth)),
            TreeEcho => (exactly("2(n − 1)", 2 * (n - 1)), exactly("2D", 2 * depth)),
            Echo | Topology => (exactly("2m", 2 * m), at_most("2D + 1", 2 * depth + 1)),
            TreeSearch => (
                exactly("2(V − 1) + (n − V)", self.full_search().1.into()),
                at_most("2D", 2 * depth),
            ),
            TreeSearchAbort => (at_most("3(n − 1)", 3 * (n - 1)), at_most("4D", 4 * depth)),
            SpanningTree => {
                (exactly("4m − 2n + 2", 4 * m + 2 - 2 * n), at_most("D + 2", depth + 2))
            }
            Bfs => (
                at_most("2m + 2(n − 1)D", 2 * m + 2 * (n - 1) * depth),
                at_most("(D + 1)(D + 2)", (depth + 1) * (depth + 2)),
            ),
            Dfs | Ring => (exactly("2m", 2 * m), exactly("2m", 2 * m)),
            Diameter => (at_most("2m(n + 1) + 2n", 2 * m * (n + 1) + 2 * n), at_most("4n", 4 * n)),
            ShortestPaths => (in_lock_step("12mn + 2m", 12 * m * n + 2 * m), at_most("5n", 5 * n)),
            Mst => (
                at_most("2m + 5n log₂ n + n", 2 * m + n_log_n + n),
                at_most("5n log₂ n + n", n_log_n + n),
            ),
            Colouring => (exactly("m", m), at_most("n − 1", n - 1)),
            Mis => (about("4m", 4 * m), at_most("2n", 2 * n)),
            MaxFlow => (at_most("32n²m", 32 * n * n * m), at_most("32n²m", 32 * n * n * m)),
            Heal => (about("2m in each period", 2 * m), at_most("2n + 4", 2 * n + 4)),
        };
        Theory { messages, rounds }
    }

    /// The nodes that tree-search reaches, and its messages.
    pub(super) fn full_search(&self) -> (u64, u64) {
        let reached = self.searched().into_iter().filter(|&reached| reached).count() as u64;
        (reached, 2 * (reached - 1) + self.nodes() as u64 - reached)
    }

    /// Twice round the ring, with the nodes that still look for an id as high on a stack.
    fn lcr_hops(&self) -> u128 {
        let (order, mut looking, mut hops) = (self.round_the_ring(), Vec::new(), 0);
        for (place, &node) in order.iter().chain(&order).enumerate() {
            while let Some((from, _)) = looking.pop_if(|(_, id)| *id <= self.id(node)) {
                hops += (place - from) as u128;
            }
            looking.extend((place < order.len()).then_some((place, self.id(node))));
        }
        hops
    }
}
