//! Describing a flow: its stages with their types, and its channels.

use core::any::type_name;
use core::marker::PhantomData;

use super::problem::Fault;
use super::shape::{Either, Made, Maybe, Nothing, One, Shape};
use super::{MOST, Problem};
use crate::Rank;
use crate::vocabulary::mix;

pub(super) const LONGEST_NAME: usize = 32;

/// A graph of stages. Every rank builds the same one, and a mistake in it is an error when it is run.
///
/// A stage takes one item and gives one, or none. Unless it [keeps state](Self::keeps_state), it may run on many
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
    /// The name of its input's type. It is compared only within one program.
    pub(super) takes: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub(super) from: u8,
    pub(super) port: u8,
    pub(super) to: u8,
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

/// One of the two outputs of a [branch](Flow::branch).
pub struct Output<T>(u8, u8, PhantomData<fn() -> T>);

impl<I, A, B, const KEEPS_STATE: bool> Stage<I, Either<A, B>, KEEPS_STATE> {
    /// Where a [`Branch::First`](super::Branch::First) comes out.
    pub fn first(self) -> Output<A> {
        Output(self.index, 0, PhantomData)
    }

    /// Where a [`Branch::Second`](super::Branch::Second) comes out.
    pub fn second(self) -> Output<B> {
        Output(self.index, 1, PhantomData)
    }
}

/// Where a channel can start: a stage with one output, or an [`Output`].
#[diagnostic::on_unimplemented(
    message = "a channel cannot start here",
    note = "a sink has no output, and a branch has two: use `.first()` or `.second()`"
)]
pub trait Feeds {
    /// What comes out.
    type Item;

    #[doc(hidden)]
    fn output(self) -> Output<Self::Item>;
}

impl<T> Feeds for Output<T> {
    type Item = T;

    fn output(self) -> Self {
        self
    }
}

macro_rules! feeds {
    ($($shape:ident),*) => {$(
        impl<I, O, const KEEPS_STATE: bool> Feeds for Stage<I, $shape<O>, KEEPS_STATE> {
            type Item = O;

            fn output(self) -> Output<O> {
                Output(self.index, 0, PhantomData)
            }
        }
    )*};
}

feeds!(Made, One, Maybe);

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
    ) -> Stage<I, S, STATE> {
        let (placement, takes) = (Placement::Anywhere, type_name::<I>());
        let index = self.push(Node { name, kind, keeps_state: STATE, placement, takes });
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
        self.add(name, Kind::Source)
    }

    /// One that turns each `I` into an `O`.
    pub fn stage<I, O>(&mut self, name: &'static str) -> Stage<I, One<O>> {
        self.add(name, Kind::Plain)
    }

    /// One that gives an `Option<O>`, and so drops some items.
    pub fn filter<I, O>(&mut self, name: &'static str) -> Stage<I, Maybe<O>> {
        self.add(name, Kind::Filter)
    }

    /// One that gives a [`Branch<A, B>`](super::Branch), and so sends each item one of two ways. It is a cycle's exit test.
    pub fn branch<I, A, B>(&mut self, name: &'static str) -> Stage<I, Either<A, B>> {
        self.add(name, Kind::Branch)
    }

    /// One that takes items and gives nothing.
    pub fn sink<I>(&mut self, name: &'static str) -> Stage<I, Nothing, true> {
        self.add(name, Kind::Sink)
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
    pub fn connect<F: Feeds, S: Shape, const STATE: bool>(
        &mut self,
        from: F,
        to: Stage<F::Item, S, STATE>,
    ) {
        let Output(from, port, _) = from.output();
        self.change(from.max(to.index), |_| ());
        if self.channels.push(Edge { from, port, to: to.index }).is_err() {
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
    pub(super) fn seal(&self) -> u32 {
        let nodes = self.stages.iter().flat_map(|node| {
            node.name.bytes().chain([0xff, node.kind as u8, node.keeps_state.into()])
        });
        let edges = self.channels.iter().flat_map(|edge| [edge.from, edge.port, edge.to]);
        nodes.chain(edges).fold(0, |hash, byte| mix(hash, byte.into())) as u32
    }
}
