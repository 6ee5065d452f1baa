//! What a communicator keeps of its topology.

pub(crate) enum Topology {
    Cartesian(Grid),
    Graph(Graph),
    /// Those that come in, and those that go out.
    Distributed([Edges; 2]),
}

/// Each dimension's extent, and whether it is periodic.
pub(crate) struct Grid(pub(crate) Vec<(usize, bool)>);

pub(crate) struct Graph {
    /// Where each node's edges end.
    pub(crate) ends: Vec<usize>,
    pub(crate) edges: Vec<usize>,
}

/// One rank's, in one direction.
pub(crate) struct Edges {
    pub(crate) ranks: Vec<usize>,
    pub(crate) weights: Option<Vec<i32>>,
}
