//! An algorithm, a graph, and the inputs that its nodes are given.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use convoke::algorithm::Canceller;
use convoke::graph::{Id, Shape};
use convoke_mem::graph::{Mishap, Network, Trial};

use super::catalogue::Algorithm;
use super::directory::Directory;
use crate::graph::{Graph, Needs, Source};

/// The steps of search that finding the exact diameter may take, for a default.
const EXACT_DIAMETER: usize = 200_000_000;

/// What `sim` and `check` share.
#[derive(Args)]
pub(super) struct Inputs {
    #[arg(value_enum, ignore_case = true)]
    algorithm: Algorithm,
    #[command(flatten)]
    source: Source,
    /// The node that starts, by id or name; of a file, its component is run [default: the lowest id]
    #[arg(long, value_name = "ID")]
    root: Option<String>,
    /// For max-flow: where the flow goes [default: the highest id that is not the root]
    #[arg(long, value_name = "ID")]
    sink: Option<String>,
    /// For the searches: the nodes that have the key, or "none" [default: the highest id]
    #[arg(long, value_name = "ID,...")]
    holder: Option<String>,
    /// For tree-search-abort: who starts the cancelling wave [default: holder]
    #[arg(long, value_enum, value_name = "WHO")]
    cancel: Option<Cancel>,
    /// For floodmax: the bound on the diameter that the nodes are given [default: the diameter]
    #[arg(long, value_name = "D")]
    diameter: Option<u32>,
    /// For heal: nodes that crash, one after another
    #[arg(long, value_name = "ID,...")]
    kill: Vec<String>,
    /// For heal: links that break, after the crashes
    #[arg(long, value_name = "A-B,...")]
    cut: Vec<String>,
    /// For heal: neighbours are not told of a failure, and must notice the silence
    #[arg(long)]
    silent: bool,
    /// Decides random graphs and weights, the nodes' lots, and in sim the messages' delays
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cancel {
    Holder,
    Root,
}

/// Nodes are named by their place in the graph's `ids`.
pub(super) struct Problem {
    pub(super) algorithm: Algorithm,
    pub(super) graph: Graph,
    pub(super) network: Network,
    /// Each node's neighbours, with the weights.
    pub(super) adjacent: Vec<Vec<(usize, u64)>>,
    pub(super) root: usize,
    pub(super) sink: usize,
    pub(super) holds: Vec<bool>,
    pub(super) canceller: Canceller,
    /// Only floodmax has one.
    pub(super) diameter_bound: u32,
    pub(super) mishaps: Vec<Mishap>,
    pub(super) silent: bool,
    pub(super) seed: u64,
}

impl Inputs {
    pub(super) fn problem(&self) -> Result<Problem> {
        let needs = Needs { weights: self.algorithm.uses_weights(), root: self.root.as_deref() };
        let graph = self.source.load(self.seed, needs)?;
        graph.notes.iter().for_each(|note| convoke_runtime::warn(format_args!("{note}")));
        let mut problem = Problem::new(self.algorithm, graph)?;
        let (directory, [source, sink]) = (Directory::new(&problem), problem.graph.terminals);
        let find = |option, word: &Option<String>| {
            word.as_ref().map(|word| directory.node(option, word)).transpose()
        };
        let root = find("--root", &self.root)?.or(source).unwrap_or(problem.root);
        let sink = find("--sink", &self.sink)?.or(sink);
        let holders = match &self.holder {
            Some(list) if list.eq_ignore_ascii_case("none") && directory.get(list).is_none() => {
                Some(Vec::new())
            }
            list => list.as_ref().map(|list| directory.nodes("--holder", list)).transpose()?,
        };
        let (mut mishaps, id) = (Vec::new(), |node| problem.id(node));
        for list in &self.kill {
            mishaps.extend(directory.nodes("--kill", list)?.into_iter().map(id).map(Mishap::Crash));
        }
        for list in &self.cut {
            let links = directory.links("--cut", list)?;
            mishaps.extend(links.into_iter().map(|(a, b)| Mishap::Cut(id(a), id(b))));
        }
        if let Some(holders) = holders {
            problem.holds.fill(false);
            holders.into_iter().for_each(|node| problem.holds[node] = true);
        }
        problem.start_at(root);
        problem.sink = sink.unwrap_or(problem.sink);
        ensure!(
            self.algorithm != Algorithm::MaxFlow || problem.root != problem.sink,
            "max-flow needs two different nodes, as --root and --sink"
        );
        if let Some(Cancel::Root) = self.cancel {
            problem.canceller = Canceller::Root;
        }
        problem.diameter_bound = self.diameter.unwrap_or(problem.diameter_bound);
        (problem.mishaps, problem.silent, problem.seed) = (mishaps, self.silent, self.seed);
        self.mention_unused(&problem.graph);
        Ok(problem)
    }

    fn mention_unused(&self, graph: &Graph) {
        use Algorithm::*;
        let is = |algorithms: &[Algorithm]| algorithms.contains(&self.algorithm);
        let options = [
            ("--root", self.root.is_some(), self.algorithm.has_root() || graph.left_out.nodes > 0),
            ("--sink", self.sink.is_some(), is(&[MaxFlow])),
            ("--holder", self.holder.is_some(), is(&[TreeSearch, TreeSearchAbort])),
            ("--cancel", self.cancel.is_some(), is(&[TreeSearchAbort])),
            ("--diameter", self.diameter.is_some(), is(&[Floodmax, FloodmaxOpt])),
            ("--silent", self.silent, is(&[Heal])),
        ];
        for (option, ..) in options.into_iter().filter(|&(_, given, used)| given && !used) {
            convoke_runtime::warn(format_args!("{} has no use for {option}", self.algorithm));
        }
    }
}

impl Problem {
    /// With the default of every input.
    pub(super) fn new(algorithm: Algorithm, graph: Graph) -> Result<Self> {
        let (ids, mut adjacent) = (&graph.ids, vec![Vec::new(); graph.ids.len()]);
        let edges = graph.edges.iter().map(|edge| (ids[edge.a], ids[edge.b], edge.weight));
        let network = Network::new(ids.iter().copied(), edges)?;
        match algorithm.network() {
            shape if network.is(shape) => {}
            Shape::Tree => bail!("{algorithm} is for trees, and this graph has a cycle: use echo"),
            shape => bail!("{algorithm} needs a {shape}, and this graph is not one: use floodmax"),
        }
        for edge in &graph.edges {
            adjacent[edge.a].push((edge.b, edge.weight));
            adjacent[edge.b].push((edge.a, edge.weight));
        }
        let highest = ids.iter().max();
        let lowest = (0..ids.len()).min_by_key(|&node| ids[node]).unwrap_or(0);
        let mut problem = Self {
            algorithm,
            holds: ids.iter().map(|id| Some(id) == highest).collect(),
            graph,
            network,
            adjacent,
            root: 0,
            sink: 0,
            canceller: Canceller::Holder,
            diameter_bound: 0,
            mishaps: Vec::new(),
            silent: false,
            seed: 0,
        };
        problem.start_at(lowest);
        if matches!(algorithm, Algorithm::Floodmax | Algorithm::FloodmaxOpt) {
            problem.diameter_bound = match problem.nodes() * problem.edges() {
                ..=EXACT_DIAMETER => problem.diameter(),
                _ => (2 * problem.depth(0)).min(problem.nodes() as u32 - 1),
            };
        }
        Ok(problem)
    }

    /// Sets the root, and the sink's default with it.
    pub(super) fn start_at(&mut self, root: usize) {
        let others = (0..self.nodes()).filter(|&node| node != root);
        (self.root, self.sink) = (root, others.max_by_key(|&node| self.id(node)).unwrap_or(root));
    }

    pub(super) fn trial(&self) -> Trial<'_> {
        let trial = Trial::new(&self.network).seed(self.seed).silent(self.silent);
        self.mishaps.iter().copied().fold(trial, Trial::mishap)
    }

    pub(super) fn nodes(&self) -> usize {
        self.graph.ids.len()
    }

    pub(super) fn edges(&self) -> usize {
        self.graph.edges.len()
    }

    pub(super) fn id(&self, node: usize) -> Id {
        Id(self.graph.ids[node])
    }

    /// Each node's hops from `start`, over the links that `is_open` allows from one node to another.
    pub(super) fn hops(
        &self,
        start: usize,
        is_open: impl Fn(usize, usize, u64) -> bool,
    ) -> Vec<Option<u32>> {
        let (mut hops, mut queue) = (vec![None; self.nodes()], VecDeque::from([(start, 0)]));
        hops[start] = Some(0);
        while let Some((node, distance)) = queue.pop_front() {
            for &(next, weight) in &self.adjacent[node] {
                if hops[next].is_none() && is_open(node, next, weight) {
                    hops[next] = Some(distance + 1);
                    queue.push_back((next, distance + 1));
                }
            }
        }
        hops
    }

    /// The most hops from `start` to any node.
    pub(super) fn depth(&self, start: usize) -> u32 {
        self.hops(start, |_, _, _| true).into_iter().flatten().max().unwrap_or(0)
    }

    pub(super) fn diameter(&self) -> u32 {
        (0..self.nodes()).map(|node| self.depth(node)).max().unwrap_or(0)
    }

    /// The nodes that a search reaches, which goes no further than a holder.
    pub(super) fn searched(&self) -> Vec<bool> {
        self.hops(self.root, |from, _, _| !self.holds[from]).iter().map(Option::is_some).collect()
    }

    /// The nodes of a ring in order, in the direction of its first edge.
    pub(super) fn round_the_ring(&self) -> Vec<usize> {
        let mut order = self.graph.edges.first().map_or(vec![0], |edge| vec![edge.a, edge.b]);
        while let [.., before, last] = order[..]
            && order.len() < self.nodes()
        {
            order
                .extend(self.adjacent[last].iter().map(|link| link.0).find(|&next| next != before));
        }
        order
    }
}
