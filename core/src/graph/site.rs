//! What a node sees of the network, and all that it can do.
//!
//! Whoever runs the node holds its state for each neighbour, so a node has a fixed size and needs no heap.

use core::time::Duration;

use super::{Id, Node};
use crate::Error;

/// One of a node's links, counted from 0: the lightest first, and then by the neighbour's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Port(pub u32);

impl Port {
    /// The port as an index into a node's neighbours or slots.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// The other end of a link. Neighbours sort in the order of their ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Neighbour {
    /// The link's length or capacity: from 1 to [`MAX_WEIGHT`](Self::MAX_WEIGHT), and the same at
    /// both ends.
    pub weight: u64,
    /// Who is there.
    pub id: Id,
}

impl Neighbour {
    /// Small enough that no distance or flow overflows among a million nodes.
    pub const MAX_WEIGHT: u64 = 1_000_000_000_000;

    /// A link of weight 1.
    pub fn new(id: impl Into<Id>) -> Self {
        Self::weighted(id, 1)
    }

    /// A link with a length or a capacity.
    pub fn weighted(id: impl Into<Id>, weight: u64) -> Self {
        Self { weight, id: id.into() }
    }
}

/// What a driver does for a node. Its ports are those of the site.
#[doc(hidden)]
pub trait Outlet<N: Node> {
    /// These two are for checking a node's inputs. It is told neither.
    fn has(&self, id: Id) -> bool;
    fn nodes(&self) -> u64;
    fn link(&mut self, port: Port) -> &mut N::Link;
    fn send(&mut self, port: Port, message: N::Message);
    fn set_timer(&mut self, after: Duration);
    fn halt(&mut self);
    fn fail(&mut self, error: Error);
}

/// A node's place in the network, lent to it for one event.
///
/// Methods that take a [`Port`] panic if the node has no such port.
pub struct Site<'a, N: Node> {
    pub(crate) id: Id,
    pub(crate) neighbours: &'a [Neighbour],
    pub(crate) outlet: &'a mut dyn Outlet<N>,
}

impl<'a, N: Node> Site<'a, N> {
    #[doc(hidden)]
    pub fn new(id: Id, neighbours: &'a [Neighbour], outlet: &'a mut dyn Outlet<N>) -> Self {
        Self { id, neighbours, outlet }
    }

    /// This node.
    pub fn id(&self) -> Id {
        self.id
    }

    /// Whether this node is `id`. If no node is, the run fails: all would wait for such a root.
    pub fn is(&mut self, id: Id) -> bool {
        if !self.outlet.has(id) {
            self.fail(Error::NoSuchNode(id));
        }
        self.id == id
    }

    /// How many links it has.
    pub fn degree(&self) -> u32 {
        self.neighbours.len() as u32
    }

    /// Every port, in order.
    pub fn ports(&self) -> impl Iterator<Item = Port> + use<N> {
        (0..self.degree()).map(Port)
    }

    /// The port that leads to `id`, if that is a neighbour.
    pub fn port_to(&self, id: Id) -> Option<Port> {
        self.ports().find(|&port| self.neighbour(port).id == id)
    }

    /// Who is at `port`.
    pub fn neighbour(&self, port: Port) -> Neighbour {
        self.neighbours[port.index()]
    }

    /// What the node remembers of `port`.
    pub fn link(&mut self, port: Port) -> &mut N::Link {
        self.outlet.link(port)
    }

    /// Sends a message, without waiting for it to leave.
    pub fn send(&mut self, to: Port, message: N::Message) {
        self.outlet.send(to, message);
    }

    /// Sends a message on every link.
    pub fn send_all(&mut self, message: N::Message) {
        self.send_on(None, message);
    }

    /// Sends a message on every link but the one that it came `from`, if any.
    pub fn send_on(&mut self, from: Option<Port>, message: N::Message) {
        for port in self.ports().filter(|&port| Some(port) != from) {
            self.send(port, message.clone());
        }
    }

    /// Has [`Node::tick`] called once, `after` this long. It replaces a timer that has not run out.
    pub fn set_timer(&mut self, after: Duration) {
        self.outlet.set_timer(after);
    }

    /// Ends the node's part. What it has sent is still delivered.
    pub fn halt(&mut self) {
        self.outlet.halt();
    }

    /// Ends the node's part with an error, such as [`Error::Usage`].
    pub fn fail(&mut self, error: Error) {
        self.outlet.fail(error);
    }
}
