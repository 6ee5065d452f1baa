//! The built-in algorithms: how to make each one's nodes, and how to read their answers.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use convoke::Edges;
use convoke::algorithm::*;
use convoke::graph::{Id, Neighbour, Node, Shape, Synchronised};
use convoke_mem::graph::{Mishap, Snapshot, Trial};

use super::answer::Answer;
use super::problem::Problem;

/// Longer than any simulated message takes.
const PERIOD: Duration = Trial::STEP.saturating_mul(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Algorithm {
    /// Election on a one-way ring
    Lcr,
    /// Election on a two-way ring, by Hirschberg and Sinclair
    Hs,
    /// Election by flooding, in rounds
    Floodmax,
    /// The same, sending only what is new
    FloodmaxOpt,
    /// The root's value, down a tree
    TreeWave,
    /// The same, and a sum back up
    TreeEcho,
    /// The same on any graph
    Echo,
    /// Who in a tree holds a key
    TreeSearch,
    /// The same, cancelled once it is found
    TreeSearchAbort,
    /// A spanning tree by flooding
    SpanningTree,
    /// A breadth-first tree
    Bfs,
    /// A depth-first tree
    Dfs,
    /// A logical ring through all nodes
    Ring,
    /// The root learns the whole graph
    Topology,
    /// The most hops between two nodes
    Diameter,
    /// The lightest paths to the root
    ShortestPaths,
    /// A minimum spanning tree, by Gallager, Humblet and Spira
    Mst,
    /// Different colours for neighbours
    #[value(alias = "coloring")]
    Colouring,
    /// A maximal independent set, by Luby
    Mis,
    /// The greatest flow from the root to the sink
    MaxFlow,
    /// A leader and a tree that outlive failures
    Heal,
}

impl Algorithm {
    pub(super) fn network(self) -> Shape {
        match self {
            Self::Lcr | Self::Hs => Shape::Ring,
            Self::TreeWave | Self::TreeEcho | Self::TreeSearch | Self::TreeSearchAbort => {
                Shape::Tree
            }
            _ => Shape::Any,
        }
    }

    pub(super) fn uses_weights(self) -> bool {
        matches!(self, Self::ShortestPaths | Self::Mst | Self::MaxFlow)
    }

    pub(super) fn has_root(self) -> bool {
        use Algorithm::*;
        !matches!(self, Lcr | Hs | Floodmax | FloodmaxOpt | Mst | Colouring | Mis | Heal)
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::values::word(self))
    }
}

/// Something to do with any algorithm's nodes.
pub(super) trait Task {
    type Output;

    fn perform<N: Readable>(self, make: impl Fn(Id) -> N + Sync) -> Self::Output;
}

impl Problem {
    pub(super) fn apply<T: Task>(&self, task: T) -> T::Output {
        let (root, seed) = (self.id(self.root), self.seed);
        let holds = |id| self.network.index(id).is_some_and(|node| self.holds[node]);
        match self.algorithm {
            Algorithm::Lcr => {
                let order = self.round_the_ring();
                let ids = || order.iter().map(|&node| self.id(node));
                let next: std::collections::HashMap<_, _> =
                    ids().zip(ids().cycle().skip(1)).collect();
                task.perform(|id| Lcr::new(next[&id]))
            }
            Algorithm::Hs => task.perform(|_| Hs::new()),
            Algorithm::Floodmax => task.perform(|_| FloodMax::new(self.diameter_bound)),
            Algorithm::FloodmaxOpt => task.perform(|_| FloodMax::optimised(self.diameter_bound)),
            Algorithm::TreeWave => task.perform(|id| TreeWave::new(root, u128::from(id.0))),
            Algorithm::TreeEcho => {
                task.perform(|id| TreeEcho::new(root, id.0.into(), u128::wrapping_add))
            }
            Algorithm::Echo => task.perform(|id| Echo::new(root, id.0.into(), u128::wrapping_add)),
            Algorithm::TreeSearch => task.perform(|id| TreeSearch::new(root, holds(id))),
            Algorithm::TreeSearchAbort => task
                .perform(|id| TreeSearchAbort::new(root, holds(id), Trial::STEP, self.canceller)),
            Algorithm::SpanningTree => task.perform(|_| SpanningTree::new(root)),
            Algorithm::Bfs => task.perform(|_| Bfs::new(root)),
            Algorithm::Dfs => task.perform(|_| Dfs::new(root)),
            Algorithm::Ring => task.perform(|_| Ring::new(root)),
            Algorithm::Topology => task.perform(|_| Topology::<Edges>::new(root)),
            Algorithm::Diameter => task.perform(|_| Diameter::new(root)),
            Algorithm::ShortestPaths => task.perform(|_| ShortestPaths::new(root)),
            Algorithm::Mst => task.perform(|_| Mst::new()),
            Algorithm::Colouring => task.perform(|_| Colouring::new(seed)),
            Algorithm::Mis => task.perform(|_| Mis::new(seed)),
            Algorithm::MaxFlow => task.perform(|_| MaxFlow::new(root, self.id(self.sink))),
            Algorithm::Heal => task.perform(|_| Heal::new(PERIOD, self.nodes())),
        }
    }

    pub(super) fn answers<N: Readable>(&self, snapshot: &Snapshot<'_, N>) -> Vec<Answer> {
        let members = snapshot.members.iter();
        let mut answers: Vec<_> = members
            .map(|member| self.answer(member.id, member.node, member.neighbours, member.links))
            .collect();
        for mishap in snapshot.mishaps {
            if let Mishap::Crash(id) = *mishap
                && let Some(node) = self.network.index(id)
            {
                answers[node] = Answer { crashed: Some(true), ..Answer::default() };
            }
        }
        answers
    }

    pub(super) fn answer<N: Readable>(
        &self,
        id: Id,
        node: &N,
        neighbours: &[Neighbour],
        links: &[N::Link],
    ) -> Answer {
        let mut answer = Answer::default();
        node.read(&mut answer);
        N::read_links(&mut answer, neighbours.iter().map(|neighbour| neighbour.id).zip(links));
        // Other nodes know only of their own part of the tree.
        answer.holder.take_if(|_| id != self.id(self.root));
        answer
    }
}

pub(super) trait Readable: Node<Link: 'static> {
    fn read(&self, answer: &mut Answer);

    fn read_links<'l>(_: &mut Answer, _: impl Iterator<Item = (Id, &'l Self::Link)>) {}
}

/// Makes nodes readable, each field from the method of the same name.
macro_rules! readable {
    ($($node:ty: $($field:ident),+;)+) => {$(
        impl Readable for $node {
            fn read(&self, answer: &mut Answer) {
                $(answer.$field = self.$field().map(|value| value.to_owned().into());)+
            }
        }
    )+};
}

readable! {
    Lcr: leader;
    Hs: leader;
    Synchronised<FloodMax>: leader;
    TreeWave<u128>: parent, value;
    TreeEcho<u128>: parent, value, total;
    Echo<u128>: parent, value, total;
    Bfs: parent, distance;
    Dfs: parent;
    Ring: next;
    Synchronised<Diameter>: diameter;
    ShortestPaths: parent, distance;
    Mst: parent;
    Colouring: colour;
    Synchronised<Mis>: in_set;
    Heal: leader, parent, distance;
}

impl Readable for TreeSearch {
    fn read(&self, answer: &mut Answer) {
        (answer.searched, answer.holder) = (Some(self.was_searched()), Some(self.holder()));
    }
}

impl Readable for TreeSearchAbort {
    fn read(&self, answer: &mut Answer) {
        (answer.searched, answer.holder) = (Some(self.was_searched()), Some(self.holder()));
    }
}

impl Readable for SpanningTree {
    fn read(&self, answer: &mut Answer) {
        answer.parent = self.parent();
    }

    fn read_links<'l>(answer: &mut Answer, links: impl Iterator<Item = (Id, &'l Branch)>) {
        let children = links.filter(|link| *link.1 == Branch::Child).map(|link| link.0);
        answer.children.insert(children.collect()).sort();
    }
}

impl Readable for Topology<Edges> {
    fn read(&self, answer: &mut Answer) {
        let listed = |edge: &Edge| (edge.ends[0], edge.ends[1], edge.weight);
        answer.edges = self.edges().map(|edges| edges.iter().map(listed).collect());
        answer.edges.iter_mut().for_each(|edges| edges.sort_unstable());
    }
}

impl Readable for MaxFlow {
    fn read(&self, answer: &mut Answer) {
        answer.flow = self.flow();
    }

    fn read_links<'l>(answer: &mut Answer, links: impl Iterator<Item = (Id, &'l Share)>) {
        answer.shares = Some(links.map(|(id, share)| (id, share.flow())).collect());
    }
}
