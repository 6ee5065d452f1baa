//! The nodes of a graph, and its kinds.

use core::fmt;

use serde::{Deserialize, Serialize};

use super::Rank;

/// A node's name. No two nodes have the same, and every value is allowed. In a
/// [`Graph`](crate::graph::Graph) it is the rank.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Id(pub u64);

impl Id {
    /// The rank of a node in a [`Graph`](crate::graph::Graph).
    pub fn rank(self) -> Rank {
        Rank(self.0.try_into().unwrap_or(u32::MAX))
    }
}

impl From<Rank> for Id {
    fn from(rank: Rank) -> Self {
        Self(rank.0.into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The bare number, which keeps traces short.
impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A kind of network. All are connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Shape {
    /// Any graph.
    Any,
    /// A graph with no cycle.
    Tree,
    /// One cycle through all nodes. In a ring of two, one link serves both ways round, and in a
    /// ring of one the node is its own neighbour.
    Ring,
}

impl Shape {
    /// Whether a connected graph with these figures is of this kind.
    pub fn admits(self, nodes: u64, edges: u64, highest_degree: u64) -> bool {
        match self {
            Self::Any => true,
            Self::Tree => edges + 1 == nodes,
            Self::Ring => nodes <= 2 || edges == nodes && highest_degree == 2,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "connected graph",
            Self::Tree => "tree",
            Self::Ring => "ring",
        })
    }
}
