//! What the rooted algorithms share: a parent, and a wave that goes out and comes back.

use crate::graph::{Id, Node, Port, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Parent {
    /// The root is its own parent, through no port.
    pub(super) port: Option<Port>,
    pub(super) id: Id,
}

impl Parent {
    pub(super) fn at<N: Node>(site: &Site<'_, N>, port: Option<Port>) -> Self {
        Self { port, id: port.map_or(site.id(), |port| site.neighbour(port).id) }
    }

    /// Sends it a node's last message, and halts.
    pub(super) fn leave<N: Node>(self, site: &mut Site<'_, N>, message: N::Message) {
        if let Some(port) = self.port {
            site.send(port, message);
        }
        site.halt();
    }
}

/// A node's part in a wave. Every neighbour but its parent sends it one message: a reply, or the
/// same wave crossing ours.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Wave {
    parent: Option<Parent>,
    awaited: u32,
}

impl Wave {
    pub(super) fn parent(&self) -> Option<Id> {
        self.parent.map(|parent| parent.id)
    }

    pub(super) fn is_reached(&self) -> bool {
        self.parent.is_some()
    }

    /// The wave starts here, or has come `from` the parent.
    pub(super) fn spread<N: Node>(
        &mut self,
        site: &mut Site<'_, N>,
        from: Option<Port>,
        message: N::Message,
    ) {
        self.parent = Some(Parent::at(site, from));
        self.awaited = site.degree() - u32::from(from.is_some());
        site.send_on(from, message);
    }

    pub(super) fn count_reply(&mut self) {
        self.awaited = self.awaited.saturating_sub(1);
    }

    /// The parent, once all replies are in.
    pub(super) fn returned(&self) -> Option<Parent> {
        self.parent.filter(|_| self.awaited == 0)
    }

    /// Once all replies are in, sends ours to the parent and halts.
    pub(super) fn reply<N: Node>(
        &self,
        site: &mut Site<'_, N>,
        reply: impl FnOnce() -> N::Message,
    ) {
        if let Some(parent) = self.returned() {
            if let Some(port) = parent.port {
                site.send(port, reply());
            }
            site.halt();
        }
    }
}
