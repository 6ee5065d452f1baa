//! Describing a flow: its stages with their types, and its channels.

use core::any::type_name;
use core::marker::PhantomData;

use super::problem::Fault;
use super::shape::{Either, Joined, Made, Many, Maybe, Nothing, One};
use super::{Feeds, MOST, Problem, Takes};
use crate::Rank;
use crate::vocabulary::mix;

pub(super) const LONGEST_NAME: usize = 32;

/// A graph of stages. Every rank builds the same one, and a mistake in it is an error when it is run.
///
/// Unless a stage [keeps state](Self::keeps_state), it may run on many
/// ranks at once, and again for an item that a dead rank had. Sources and sinks keep state.
#[derive(Clone, Debug)]
pub struct Flow {
    pub(super) stages: heapless::Vec<Node, MOST>,
    pub(super) channels: heapless::Vec<Edge, MOST>,
    pub(super) conductor: Rank,
    pub(super) balances: bool,
    pub(super) fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Source,
    Plain,
    Filter,
    Branch,
    Sink,
    FlatMap,
    Join,
}

impl Kind {
    pub(super) fn inputs(self) -> u8 {
        match self {
            Self::Source => 0,
            Self::Join => 2,
            _ => 1,
        }
    }

    pub(super) fn outputs(self) -> u8 {
        match self {
            Self::Sink => 0,
            Self::Branch => 2,
            _ => 1,
        }
    }

    /// The queues that the conductor keeps within it: of bundles, or of items that await a partner.
    pub(super) fn inner_places(self) -> u8 {
        match self {
            Self::FlatMap => 1,
            Self::Join => 2,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Anywhere,
    On(Rank),
    Everywhere,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) keeps_state: bool,
    pub(super) placement: Placement,
    types: Types,
}

/// The names of the types of two inputs and two outputs. They are compared only within one program.
type Types = fn() -> [&'static str; 4];

fn types<L, R, A, B>() -> [&'static str; 4] {
    [type_name::<L>(), type_name::<R>(), type_name::<A>(), type_name::<B>()]
}

impl Node {
    pub(super) fn takes(&self, side: u8) -> &'static str {
        (self.types)()[usize::from(side)]
    }

    pub(super) fn gives(&self, port: u8) -> &'static str {
        (self.types)()[2 + usize::from(port)]
    }
}

/// From an output of one stage, its `port`, to an input of another, its `side`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Edge {
    pub(super) from: u8,
    pub(super) port: u8,
    pub(super) to: u8,
    pub(super) side: u8,
}

/// A stage of a [`Flow`], which takes items of type `I` and whose outputs have the [shape](super::shape) `S`.
pub struct Stage<I, S, const KEEPS_STATE: bool = false> {
    pub(super) index: u8,
    types: PhantomData<fn(I) -> S>,
}

impl<I, S, const KEEPS_STATE: bool> Clone for Stage<I, S, KEEPS_STATE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, S, const KEEPS_STATE: bool> Copy for Stage<I, S, KEEPS_STATE> {}

impl Default for Flow {
    fn default() -> Self {
        Self::new()
    }
}

impl Flow {
    /// With no stages. Rank 0 conducts it, and it balances itself.
    pub const fn new() -> Self {
        let stages = heapless::Vec::new();
        let channels = heapless::Vec::new();
        Self { stages, channels, conductor: Rank(0), balances: true, fault: None }
    }

    fn add<I, S, const STATE: bool>(
        &mut self,
        name: &'static str,
        kind: Kind,
        types: Types,
    ) -> Stage<I, S, STATE> {
        let placement = Placement::Anywhere;
        let index = self.push(Node { name, kind, keeps_state: STATE, placement, types });
        Stage { index, types: PhantomData }
    }

    fn push(&mut self, node: Node) -> u8 {
        let is_named =
            (1..=LONGEST_NAME).contains(&node.name.len()) && self.find(node.name).is_err();
        if self.stages.push(node).is_err() {
            self.fault.get_or_insert(Problem::TooLarge.into());
        } else if !is_named {
            self.fault.get_or_insert(Problem::BadName.of(self.stages.len() - 1));
        }
        self.stages.len() as u8 - 1
    }

    /// A stage that makes items.
    pub fn source<O>(&mut self, name: &'static str) -> Stage<(), Made<O>, true> {
        self.add(name, Kind::Source, types::<(), (), O, ()>)
    }

    /// One that turns each `I` into an `O`.
    pub fn stage<I, O>(&mut self, name: &'static str) -> Stage<I, One<O>> {
        self.add(name, Kind::Plain, types::<I, (), O, ()>)
    }

    /// One that gives an `Option<O>`, and so drops some items.
    pub fn filter<I, O>(&mut self, name: &'static str) -> Stage<I, Maybe<O>> {
        self.add(name, Kind::Filter, types::<I, (), O, ()>)
    }

    /// One that gives a [`Branch<A, B>`](super::Branch), and so sends each item one of two ways. It is a cycle's exit test.
    pub fn branch<I, A, B>(&mut self, name: &'static str) -> Stage<I, Either<A, B>> {
        self.add(name, Kind::Branch, types::<I, (), A, B>)
    }

    /// One that gives an iterator of `O`, and so any number of items for one. If it [keeps state](Self::keeps_state), it
    /// may give more [at the end of its stream](Stage::with_end).
    pub fn flat_map<I, O>(&mut self, name: &'static str) -> Stage<I, Many<O>> {
        self.add(name, Kind::FlatMap, types::<I, (), O, ()>)
    }

    /// One that pairs the nth item of its [left](Stage::left) input with the nth of its [right](Stage::right), and turns
    /// each pair into an `O`. The faster input is held back, and an item that is left without a partner is an error.
    pub fn join<A, B, O>(&mut self, name: &'static str) -> Stage<(A, B), Joined<O>> {
        self.add(name, Kind::Join, types::<A, B, O, ()>)
    }

    /// One that takes items and gives nothing.
    pub fn sink<I>(&mut self, name: &'static str) -> Stage<I, Nothing, true> {
        self.add(name, Kind::Sink, types::<I, (), (), ()>)
    }

    /// Marks a stage as keeping state. It then stays on one rank, and gets each item once, and those of one source
    /// in their order.
    #[must_use = "only the stage that it returns takes code that changes its state"]
    pub fn keeps_state<I, S>(&mut self, stage: Stage<I, S>) -> Stage<I, S, true> {
        self.change(stage.index, |node| node.keeps_state = true);
        Stage { index: stage.index, types: PhantomData }
    }

    fn change(&mut self, stage: u8, change: impl FnOnce(&mut Node)) {
        match self.stages.get_mut(usize::from(stage)) {
            Some(node) => change(node),
            None => _ = self.fault.get_or_insert(Problem::NoSuchStage.into()),
        }
    }

    /// Adds a channel. A stage may have many that lead to it, and an output with several sends each item down all.
    pub fn connect<F: Feeds>(&mut self, from: F, to: impl Takes<Item = F::Item>) {
        let (from, to) = (from.output(), to.input());
        self.change(from.0.max(to.0), |_| ());
        if self.channels.push(Edge { from: from.0, port: from.1, to: to.0, side: to.1 }).is_err() {
            self.fault.get_or_insert(Problem::TooLarge.into());
        }
    }

    /// Starts a stage on `rank`. Unless placed, one that keeps state is on the conductor, or if that lacks its code
    /// on the lowest rank that has it; and any other gets a rank to itself if there are enough.
    pub fn place<I, S, const STATE: bool>(&mut self, stage: Stage<I, S, STATE>, rank: Rank) {
        self.change(stage.index, |node| node.placement = Placement::On(rank));
    }

    /// Starts a copy of a stage on every rank that has its code.
    pub fn spread<I, S>(&mut self, stage: Stage<I, S>) {
        self.change(stage.index, |node| node.placement = Placement::Everywhere);
    }

    /// Gives the books to another rank than 0. The flow ends if that rank dies.
    pub fn conduct_from(&mut self, rank: Rank) {
        self.conductor = rank;
    }

    /// Whether it copies, moves and retires stages by itself. Dead ranks are made up for either way.
    pub fn balance(&mut self, balances: bool) {
        self.balances = balances;
    }

    /// The rank that conducts it.
    pub fn conductor(&self) -> Rank {
        self.conductor
    }

    pub(super) fn find(&self, name: &str) -> Result<usize, Problem> {
        self.stages.iter().position(|node| node.name == name).ok_or(Problem::NoSuchStage)
    }

    /// The stages of which `holds` is true.
    pub(super) fn set(&self, holds: impl Fn(&Node) -> bool) -> u32 {
        self.stages.iter().rev().fold(0, |set, node| set << 1 | u32::from(holds(node)))
    }

    /// A hash of what all ranks must agree on.
    pub(super) fn graph_hash(&self) -> u32 {
        let nodes = self.stages.iter().flat_map(|node| {
            node.name.bytes().chain([0xff, node.kind as u8, node.keeps_state.into()])
        });
        let edges =
            self.channels.iter().flat_map(|edge| [edge.from, edge.port + 2 * edge.side, edge.to]);
        nodes.chain(edges).fold(0, |hash, byte| mix(hash, byte.into())) as u32
    }
}
