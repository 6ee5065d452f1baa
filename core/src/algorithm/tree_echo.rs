//! A wave down a tree, and a convergecast back up.

use core::ops::Deref;

use serde::Serialize;

use super::echo::{Echo, Message};
use crate::graph::{Id, Node, Port, Shape, Site, Value};

/// Gives the root's value to every node of a tree, and the root a fold of all nodes' values. It is
/// an [`Echo`] in which no waves cross, and dereferences to one for its results.
///
/// It takes 2(n − 1) messages, and twice as many rounds as the tree is deep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TreeEcho<T>(Echo<T>);

impl<T: Value> TreeEcho<T> {
    /// See [`Echo::new`].
    pub fn new(root: impl Into<Id>, value: T, fold: fn(T, T) -> T) -> Self {
        Self(Echo::new(root, value, fold))
    }
}

impl<T> Deref for TreeEcho<T> {
    type Target = Echo<T>;

    fn deref(&self) -> &Echo<T> {
        &self.0
    }
}

impl<T: Value> Node for TreeEcho<T> {
    const NAME: &'static str = "tree-echo";
    const NETWORK: Shape = Shape::Tree;
    type Message = Message<T>;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.0.begin(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message<T>) {
        self.0.handle(site, Some(from), message);
    }

    fn terms(&self) -> impl Serialize {
        self.0.root()
    }
}
