//! Elections, waves and graph problems, each as a [`Node`](crate::graph::Node).
//!
//! Run one with [`Graph::run`](crate::graph::Graph::run), and read its result from the node that
//! comes back. A result is `None` until the node knows it. In the costs, the graph has n nodes and
//! m edges, and time is counted in rounds of lock step.
//!
//! | problem | nodes |
//! |---|---|
//! | elect the highest id | [`Lcr`], [`Hs`], [`FloodMax`]; [`Heal`] while nodes fail |
//! | spread a value, and fold all nodes' | [`TreeWave`], [`TreeEcho`], [`Echo`] |
//! | find who holds a key | [`TreeSearch`], [`TreeSearchAbort`] |
//! | build a tree or a ring | [`SpanningTree`], [`Bfs`], [`Dfs`], [`ShortestPaths`], [`Mst`], [`Ring`] |
//! | learn about the graph | [`Topology`], [`Diameter`], [`MaxFlow`] |
//! | break symmetry | [`Colouring`], [`Mis`] |
//!
//! Nodes trust their neighbours to run the same algorithm, but no message makes one panic.

mod bfs;
mod colouring;
mod dfs;
mod diameter;
mod diffusion;
mod echo;
mod floodmax;
mod heal;
mod hs;
mod lcr;
mod max_flow;
mod mis;
mod mst;
mod ring;
mod shortest_paths;
mod spanning_tree;
mod topology;
mod tree_echo;
mod tree_search;
mod tree_search_abort;
mod tree_wave;
mod wave;

pub use bfs::Bfs;
pub use colouring::Colouring;
pub use dfs::Dfs;
pub use diameter::Diameter;
pub use echo::Echo;
pub use floodmax::FloodMax;
pub use heal::Heal;
pub use hs::Hs;
pub use lcr::Lcr;
pub use max_flow::{MaxFlow, Share};
pub use mis::Mis;
pub use mst::Mst;
pub use ring::Ring;
pub use shortest_paths::ShortestPaths;
pub use spanning_tree::{Branch, SpanningTree};
pub use topology::{Edge, EdgeList, Topology};
pub use tree_echo::TreeEcho;
pub use tree_search::TreeSearch;
pub use tree_search_abort::{Canceller, TreeSearchAbort};
pub use tree_wave::TreeWave;
