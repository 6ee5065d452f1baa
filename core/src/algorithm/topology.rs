//! An echo that brings back the edges.

use serde::{Deserialize, Serialize};

use super::wave::Wave;
use crate::graph::{Id, Neighbour, Node, Port, Site, Value};
use crate::{Error, Limit};

/// Tells the root the whole graph.
///
/// It takes 2m messages, and the rounds of an [`Echo`](super::Echo). A message may hold all edges, so
/// the slots' `BYTES` must allow 9 and for each edge 12: 3 if ids and weights are below 128.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Topology<L> {
    root: Id,
    wave: Wave,
    edges: L,
}

/// A link of the graph. Edges sort by weight, and then by their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Edge {
    /// Its length or capacity.
    pub weight: u64,
    /// The lower id first.
    pub ends: [Id; 2],
}

impl Edge {
    /// The link between `id` and its `neighbour`.
    pub fn new(id: Id, neighbour: Neighbour) -> Self {
        Self { weight: neighbour.weight, ends: [id.min(neighbour.id), id.max(neighbour.id)] }
    }
}

/// Where a [`Topology`] gathers edges: a `heapless::Vec<Edge, N>`, or on a PC `convoke::Edges`.
pub trait EdgeList: Value + Default + AsRef<[Edge]> {
    /// Adds an edge. Returns whether there was room.
    fn add(&mut self, edge: Edge) -> bool;
}

impl<const N: usize> EdgeList for heapless::Vec<Edge, N> {
    fn add(&mut self, edge: Edge) -> bool {
        self.push(edge).is_ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message<L> {
    Wave,
    Echo(L),
}

impl<L: EdgeList> Topology<L> {
    /// The edges are gathered at `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { root: root.into(), wave: Wave::default(), edges: L::default() }
    }

    /// At the root, every edge once, in an order that depends on timing.
    pub fn edges(&self) -> Option<&[Edge]> {
        self.wave.returned().filter(|parent| parent.port.is_none()).map(|_| self.edges.as_ref())
    }

    fn add(&mut self, site: &mut Site<'_, Self>, edge: Edge) {
        if !self.edges.add(edge) {
            site.fail(Error::Exhausted(Limit::Edges));
        }
    }

    fn spread(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        for port in site.ports() {
            if site.neighbour(port).id > site.id() {
                self.add(site, Edge::new(site.id(), site.neighbour(port)));
            }
        }
        self.wave.spread(site, from, Message::Wave);
    }

    fn reply(&mut self, site: &mut Site<'_, Self>) {
        self.wave.reply(site, || Message::Echo(core::mem::take(&mut self.edges)));
    }
}

impl<L: EdgeList> Node for Topology<L> {
    const NAME: &'static str = "topology";
    type Message = Message<L>;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.spread(site, None);
            self.reply(site);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message<L>) {
        match message {
            Message::Wave if !self.wave.is_reached() => self.spread(site, Some(from)),
            Message::Wave => self.wave.count_reply(),
            Message::Echo(mut edges) => {
                // The shorter list is the one that is copied.
                if edges.as_ref().len() > self.edges.as_ref().len() {
                    core::mem::swap(&mut edges, &mut self.edges);
                }
                edges.as_ref().iter().for_each(|&edge| self.add(site, edge));
                self.wave.count_reply();
            }
        }
        self.reply(site);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
