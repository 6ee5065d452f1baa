//! What a trial shows: the nodes, the events, and what was wrong.

use std::fmt;

use convoke_core::Error;
use convoke_core::graph::{Id, Neighbour, Node};

use super::Mishap;

/// All nodes at one moment.
#[non_exhaustive]
pub struct Snapshot<'a, N: Node> {
    /// In the order of the network's ids. A node that has crashed is as it was then.
    pub members: Vec<Member<'a, N>>,
    /// Those that have happened so far.
    pub mishaps: &'a [Mishap],
}

/// One node of a [`Snapshot`].
#[non_exhaustive]
pub struct Member<'a, N: Node> {
    /// Who it is.
    pub id: Id,
    /// Its state.
    pub node: &'a N,
    /// In the order of its ports.
    pub neighbours: &'a [Neighbour],
    /// What it remembers of each.
    pub links: &'a [N::Link],
}

/// One thing that happens to a node. It prints as a line of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are as each variant says")]
pub enum Event<M> {
    /// A node takes a message.
    Delivery { from: Id, to: Id, message: M },
    /// A node's timer runs out.
    Tick(Id),
    /// A node hears that its link to another is lost.
    Loss { at: Id, neighbour: Id },
    /// A node or a link fails.
    Mishap(Mishap),
}

impl<M: fmt::Debug> fmt::Display for Event<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delivery { from, to, message } => write!(f, "{from} -> {to}: {message:?}"),
            Self::Tick(id) => write!(f, "{id}: the timer runs out"),
            Self::Loss { at, neighbour } => write!(f, "{at}: the link to {neighbour} is lost"),
            Self::Mishap(Mishap::Crash(id)) => write!(f, "node {id} crashes"),
            Self::Mishap(Mishap::Cut(a, b)) => write!(f, "the link between {a} and {b} is cut"),
        }
    }
}

/// Why a trial did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are as each variant says")]
pub enum Fault {
    /// The algorithm is not for this network, or for these mishaps.
    Refused(String),
    /// The trial reached its limit first, so nothing is known.
    TooLarge,
    /// A node ended with an error.
    Failed { at: Id, error: Error },
    /// A node has not halted, and nothing more can happen.
    Stuck(Id),
    /// A message is left on its way to a node that has halted.
    Undelivered { from: Id, to: Id },
    /// All have halted, and the judge objects.
    Wrong(String),
    /// Events can follow each other for ever, in an algorithm that should halt.
    Endless,
    /// The judge can go on objecting for ever, to an algorithm that should settle.
    Unsettled(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => f.write_str(reason),
            Self::TooLarge => f.write_str("the trial reached its limit before its end"),
            Self::Failed { at, error } => write!(f, "node {at} failed: {error}"),
            Self::Stuck(id) => write!(f, "node {id} never halts"),
            Self::Undelivered { from, to } => {
                write!(f, "node {to} halts, and never takes a message from node {from}")
            }
            Self::Wrong(objection) => write!(f, "the result is wrong: {objection}"),
            Self::Endless => f.write_str("the nodes can go on for ever"),
            Self::Unsettled(objection) => write!(f, "the nodes need never settle: {objection}"),
        }
    }
}

impl std::error::Error for Fault {}

/// A fault that an exploration found, and the shortest way to it.
///
/// `Debug` prints the same as `Display`, since that is what `unwrap` shows.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// What is wrong.
    pub fault: Fault,
    /// The events that lead there, each as a line.
    pub path: Vec<String>,
    /// The states that had been seen.
    pub states: usize,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.fault, if self.path.is_empty() { "" } else { ", after:" })?;
        self.path.iter().try_for_each(|event| write!(f, "\n  {event}"))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
