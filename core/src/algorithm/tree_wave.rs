//! A wave down a tree.

use serde::Serialize;

use super::wave::Parent;
use crate::graph::{Id, Node, Port, Shape, Site, Value};

/// Gives the root's value to every node of a tree.
///
/// It takes n − 1 messages, and as many rounds as the tree is deep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TreeWave<T> {
    root: Id,
    value: T,
    parent: Option<Id>,
}

impl<T: Value> TreeWave<T> {
    /// Only the root's `value` counts.
    pub fn new(root: impl Into<Id>, value: T) -> Self {
        Self { root: root.into(), value, parent: None }
    }

    /// The root's value.
    pub fn value(&self) -> Option<&T> {
        self.parent.map(|_| &self.value)
    }

    /// The neighbour towards the root. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.parent
    }

    fn spread(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        self.parent = Some(Parent::at(site, from).id);
        site.send_on(from, self.value.clone());
        site.halt();
    }
}

impl<T: Value> Node for TreeWave<T> {
    const NAME: &'static str = "tree-wave";
    const NETWORK: Shape = Shape::Tree;
    type Message = T;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.spread(site, None);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, value: T) {
        self.value = value;
        self.spread(site, Some(from));
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
