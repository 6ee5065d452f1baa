//! A search of a tree that goes no further than a holder.

use serde::{Deserialize, Serialize};

use super::wave::{Parent, Wave};
use crate::graph::{Id, Node, Port, Shape, Site};

/// Tells the root of a tree who holds a key. A holder answers at once, and dismisses the nodes below
/// it, which would otherwise wait for ever.
///
/// If the search reaches V nodes it takes 2(V − 1) + (n − V) messages, and at most twice as many
/// rounds as the tree is deep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TreeSearch {
    root: Id,
    holds: bool,
    holder: Option<Id>,
    wave: Wave,
    searched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Search,
    Answer(Option<Id>),
    Dismiss,
}

impl TreeSearch {
    /// `holds` says whether this node has the key.
    pub fn new(root: impl Into<Id>, holds: bool) -> Self {
        Self { root: root.into(), holds, holder: None, wave: Wave::default(), searched: false }
    }

    /// At the root, once it has halted: the lowest of the holders that the search reached, or `None`
    /// if nobody has the key.
    pub fn holder(&self) -> Option<Id> {
        self.holder
    }

    /// Whether the search reached this node.
    pub fn was_searched(&self) -> bool {
        self.searched
    }

    fn search(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        self.searched = true;
        if self.holds {
            self.holder = Some(site.id());
            site.send_on(from, Message::Dismiss);
            Parent::at(site, from).leave(site, Message::Answer(self.holder));
        } else {
            self.wave.spread(site, from, Message::Search);
            self.wave.reply(site, || Message::Answer(None));
        }
    }
}

impl Node for TreeSearch {
    const NAME: &str = "tree-search";
    const NETWORK: Shape = Shape::Tree;
    type Message = Message;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.search(site, None);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Search => self.search(site, Some(from)),
            Message::Answer(holder) => {
                self.holder = self.holder.into_iter().chain(holder).min();
                self.wave.count_reply();
                self.wave.reply(site, || Message::Answer(self.holder));
            }
            Message::Dismiss => {
                site.send_on(Some(from), Message::Dismiss);
                site.halt();
            }
        }
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
