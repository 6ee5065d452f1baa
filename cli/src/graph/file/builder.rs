//! Gathering a file's edges, and checking what [`Graph`] promises.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Result, bail, ensure};
use petgraph::unionfind::UnionFind;

use crate::graph::{Edge, Graph, MAX_EDGES, MAX_NODES};

pub(super) const NO_EDGES: &str = "it has no edges: write one on each line, as \"A B [WEIGHT]\"";
const IF_A_COUNT: &str = "if it gives the numbers of nodes and edges, put # before it";

/// Indices and line numbers are `u32`, which halves the memory that a large file takes.
#[derive(Default)]
pub(super) struct Builder {
    ids: Vec<u64>,
    edges: Vec<Edge>,
    node_of: HashMap<u64, u32>,
    edge_of: HashMap<(u32, u32), u32>,
    /// Where each edge first appears.
    lines: Vec<u32>,
    rows: usize,
    weighted_rows: usize,
    first_is_weighted: bool,
    first_is_repeated: bool,
}

impl Builder {
    pub(super) fn add(
        &mut self,
        line: usize,
        [from, to]: [u64; 2],
        weight: Option<u64>,
    ) -> Result<()> {
        if from == to {
            let or = if self.rows == 0 { format!(", or {IF_A_COUNT}") } else { String::new() };
            bail!("a self-loop joins node {from} to itself: remove the line{or}");
        }
        self.first_is_weighted |= self.rows == 0 && weight.is_some();
        self.weighted_rows += usize::from(weight.is_some());
        self.rows += 1;
        let (a, b, weight) = (self.node(from)?, self.node(to)?, weight.unwrap_or(1));
        match self.edge_of.entry((a.min(b), a.max(b))) {
            Entry::Vacant(entry) => {
                ensure!(
                    self.edges.len() < MAX_EDGES,
                    "the graph has more than the limit of {MAX_EDGES} edges"
                );
                entry.insert(self.edges.len() as u32);
                self.edges.push(Edge { a: a as usize, b: b as usize, weight });
                self.lines.push(line as u32);
            }
            Entry::Occupied(entry) => {
                let at = *entry.get() as usize;
                let (earlier, line) = (self.edges[at].weight, self.lines[at]);
                self.first_is_repeated |= at == 0;
                if weight != earlier {
                    let may_be_a_count = at == 0 && !self.first_is_weighted;
                    let or = if may_be_a_count {
                        format!(", or look at line {line}: {IF_A_COUNT}")
                    } else {
                        String::new()
                    };
                    bail!(
                        "the edge between {from} and {to} is repeated with weight {weight}, and \
                         has weight {earlier} on line {line}: edges are undirected, so keep one of \
                         them{or}"
                    );
                }
            }
        }
        Ok(())
    }

    fn node(&mut self, id: u64) -> Result<u32> {
        Ok(match self.node_of.entry(id) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                ensure!(
                    self.ids.len() < MAX_NODES,
                    "the graph has more than the limit of {MAX_NODES} nodes"
                );
                self.ids.push(id);
                *entry.insert(self.ids.len() as u32 - 1)
            }
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// Many files begin with `N M`, their numbers of nodes and edges, which looks like an edge.
    pub(super) fn refuse_count_line(&self) -> Result<()> {
        if self.first_is_weighted || self.rows < 2 {
            return Ok(());
        }
        let (n, m) = (self.ids[0], self.ids[1]);
        let rest = &self.edges[usize::from(!self.first_is_repeated)..];
        let only_there = |&node: &usize| rest.iter().all(|edge| edge.a != node && edge.b != node);
        let nodes = self.ids.len() - (0..2).filter(only_there).count();
        let counts_nodes = n == nodes as u64;
        let counts_edges = m == self.rows as u64 - 1 || m == rest.len() as u64;
        let stands_out = self.weighted_rows == self.rows - 1 && n >= nodes as u64;
        ensure!(
            !(counts_edges && (counts_nodes || stands_out)),
            "line {}: \"{n} {m}\" may be an edge or a count: {IF_A_COUNT}, and if it is an edge, \
             write \"{n} {m} 1\"",
            self.lines[0]
        );
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Graph> {
        ensure!(!self.edges.is_empty(), NO_EDGES);
        let mut components = UnionFind::new(self.ids.len());
        let joins = self.edges.iter().filter(|edge| components.union(edge.a, edge.b)).count();
        if let Some(at) = self.edges.iter().position(|edge| !components.equiv(0, edge.a)) {
            bail!(
                "line {}: the graph is disconnected: no path joins node {} to node {} of line {}; \
                 add edges between its {} parts, or keep only one",
                self.lines[at],
                self.ids[self.edges[at].a],
                self.ids[0],
                self.lines[0],
                self.ids.len() - joins
            );
        }
        Ok(Graph::new(self.ids, self.edges))
    }
}
