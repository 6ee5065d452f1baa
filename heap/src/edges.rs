//! A list of edges that grows.

use convoke_core::algorithm::{Edge, EdgeList};
use serde::{Deserialize, Serialize};

/// Room for any number of edges, for a [`Topology`](convoke_core::algorithm::Topology) on a PC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edges(Vec<Edge>);

impl AsRef<[Edge]> for Edges {
    fn as_ref(&self) -> &[Edge] {
        &self.0
    }
}

impl EdgeList for Edges {
    fn add(&mut self, edge: Edge) -> bool {
        self.0.push(edge);
        true
    }
}
