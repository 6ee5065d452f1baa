//! A spanning tree by flooding.

use serde::{Deserialize, Serialize};

use super::wave::Wave;
use crate::graph::{Id, Node, Port, Site};

/// Builds a spanning tree in which each node knows its parent and its children. The first invitation
/// is accepted, and later ones are refused. The tree need not be breadth-first: [`Bfs`](super::Bfs)
/// is.
///
/// It takes exactly 4m − 2n + 2 messages, and at most two rounds more than the root's greatest distance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpanningTree {
    root: Id,
    wave: Wave,
}

/// What a link is to a [`SpanningTree`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Branch {
    /// It is not in the tree.
    #[default]
    None,
    /// It leads towards the root.
    Parent,
    /// It leads away from the root.
    Child,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Join,
    Accept,
    Refuse,
}

impl SpanningTree {
    /// The tree grows from `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { root: root.into(), wave: Wave::default() }
    }

    /// The neighbour towards the root. The root is its own. For the children, see [`Branch`].
    pub fn parent(&self) -> Option<Id> {
        self.wave.parent()
    }

    /// A neighbour's own `Join` comes before its `Refuse`, so none is left to answer.
    fn halt_if_done(&self, site: &mut Site<'_, Self>) {
        if self.wave.returned().is_some() {
            site.halt();
        }
    }
}

impl Node for SpanningTree {
    const NAME: &str = "spanning-tree";
    type Message = Message;
    type Link = Branch;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.wave.spread(site, None, Message::Join);
            self.halt_if_done(site);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Join if self.wave.is_reached() => site.send(from, Message::Refuse),
            Message::Join => {
                *site.link(from) = Branch::Parent;
                site.send(from, Message::Accept);
                self.wave.spread(site, Some(from), Message::Join);
            }
            Message::Accept => {
                *site.link(from) = Branch::Child;
                self.wave.count_reply();
            }
            Message::Refuse => self.wave.count_reply(),
        }
        self.halt_if_done(site);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
