//! Chang's echo, or Segall's propagation of information with feedback.

use core::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::wave::Wave;
use crate::graph::{Id, Node, Port, Site, Value};

/// Gives the root's value to every node of any graph, and the root a fold of all nodes' values. A
/// wave that crosses ours on a link counts as that link's reply.
///
/// It takes 2m messages, and at most one round more than twice the root's greatest distance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Echo<T> {
    root: Id,
    value: Option<T>,
    total: T,
    fold: Fold<T>,
    wave: Wave,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message<T> {
    Wave(T),
    Echo(T),
}

impl<T: Value> Echo<T> {
    /// Values meet in an order that depends on timing, so `fold` must be commutative and
    /// associative, like `u64::wrapping_add` or `Ord::max`.
    pub fn new(root: impl Into<Id>, value: T, fold: fn(T, T) -> T) -> Self {
        let (root, fold) = (root.into(), Fold(fold));
        Self { root, value: None, total: value, fold, wave: Wave::default() }
    }

    /// The root's value.
    pub fn value(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// The fold of this node's value and of those below it: at the root, of all.
    pub fn total(&self) -> Option<&T> {
        self.wave.returned().map(|_| &self.total)
    }

    /// The neighbour from which the wave came first. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.wave.parent()
    }

    pub(super) fn root(&self) -> Id {
        self.root
    }

    pub(super) fn begin<N: Node<Message = Message<T>>>(&mut self, site: &mut Site<'_, N>) {
        if site.is(self.root) {
            self.handle(site, None, Message::Wave(self.total.clone()));
        }
    }

    pub(super) fn handle<N: Node<Message = Message<T>>>(
        &mut self,
        site: &mut Site<'_, N>,
        from: Option<Port>,
        message: Message<T>,
    ) {
        match message {
            Message::Wave(value) if !self.wave.is_reached() => {
                self.value = Some(value.clone());
                self.wave.spread(site, from, Message::Wave(value));
            }
            Message::Wave(_) => self.wave.count_reply(),
            Message::Echo(part) => {
                self.total = self.fold.0(self.total.clone(), part);
                self.wave.count_reply();
            }
        }
        self.wave.reply(site, || Message::Echo(self.total.clone()));
    }
}

impl<T: Value> Node for Echo<T> {
    const NAME: &'static str = "echo";
    type Message = Message<T>;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.begin(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message<T>) {
        self.handle(site, Some(from), message);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}

/// It never changes during a run, so it tells no two states apart.
#[derive(Clone, Debug)]
struct Fold<T>(fn(T, T) -> T);

impl<T> PartialEq for Fold<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Fold<T> {}

impl<T> Hash for Fold<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
