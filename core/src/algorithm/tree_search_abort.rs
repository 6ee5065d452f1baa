//! A slow search of a tree, which a fast wave cancels once the key is found.
//!
//! Every `Search` gets exactly one `Answer`, and every child exactly one `Cancel`, as its parent's
//! last word. A node that halted on its answer would never receive a `Cancel` that crossed it.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::wave::Parent;
use crate::graph::{Id, Node, Port, Shape, Site};

/// Tells the root of a tree who holds a key, and spares nodes the search. Each waits before it passes
/// the search on, so that a cancelling wave can overtake it.
///
/// If the search reaches V nodes it takes 3(V − 1) + (n − V) messages: fewer than
/// [`TreeSearch`](super::TreeSearch) only if it is cancelled early. With a pause of one round, it
/// takes at most four times as many rounds as the tree is deep.
///
/// These are the messages on a binary tree of 1,023 nodes (`convoke sim --topology tree:1023 --synchronous`):
///
/// | the holder's depth | `tree-search` | cancelled by the holder | by the root |
/// |--:|--:|--:|--:|
/// | 1 | 1,534 | 1,030 | 1,030 |
/// | 3 | 1,918 | 1,606 | 1,918 |
/// | 5 | 2,014 | 2,886 | 3,006 |
/// | 9 | 2,044 | 3,066 | 3,066 |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TreeSearchAbort {
    root: Id,
    holds: bool,
    pause: Duration,
    canceller: Canceller,
    parent: Option<Parent>,
    holder: Option<Id>,
    awaited: u32,
    answered: bool,
    /// Our children have had their `Cancel`.
    cancelled: bool,
    /// We have had ours.
    released: bool,
}

/// Who starts the cancelling wave of a [`TreeSearchAbort`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Canceller {
    /// The holder, and each node that its answer passes.
    Holder,
    /// The root, once it has the answer.
    Root,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Search,
    Answer(Option<Id>),
    Cancel,
}

impl TreeSearchAbort {
    /// `holds` says whether this node has the key. `pause` is best about as long as a hop takes;
    /// the result is right with any.
    pub fn new(root: impl Into<Id>, holds: bool, pause: Duration, canceller: Canceller) -> Self {
        Self {
            root: root.into(),
            holds,
            pause,
            canceller,
            parent: None,
            holder: None,
            awaited: 0,
            answered: false,
            cancelled: false,
            released: false,
        }
    }

    /// At the root, once it has halted: the holder that answered first, or `None` if nobody has the
    /// key.
    pub fn holder(&self) -> Option<Id> {
        self.holder
    }

    /// Whether the search reached this node.
    pub fn was_searched(&self) -> bool {
        self.parent.is_some()
    }

    fn search(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        self.parent = Some(Parent::at(site, from));
        if self.holds || site.degree() == u32::from(from.is_some()) {
            self.answer(site, self.holds.then(|| site.id()));
        } else {
            site.set_timer(self.pause);
        }
    }

    fn answer(&mut self, site: &mut Site<'_, Self>, holder: Option<Id>) {
        let Some(parent) = self.parent.filter(|_| !self.answered) else { return };
        (self.answered, self.holder) = (true, holder);
        match parent.port {
            Some(port) => site.send(port, Message::Answer(holder)),
            None => self.released = true,
        }
        if self.released || holder.is_some() && self.canceller == Canceller::Holder {
            self.cancel(site, parent.port);
        }
    }

    fn cancel(&mut self, site: &mut Site<'_, Self>, from: Option<Port>) {
        if !core::mem::replace(&mut self.cancelled, true) {
            site.send_on(from, Message::Cancel);
        }
    }

    fn halt_if_done(&self, site: &mut Site<'_, Self>) {
        if self.released && self.awaited == 0 {
            site.halt();
        }
    }
}

impl Node for TreeSearchAbort {
    const NAME: &str = "tree-search-abort";
    const NETWORK: Shape = Shape::Tree;
    type Message = Message;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.search(site, None);
            self.halt_if_done(site);
        }
    }

    /// A node that is cancelled during its pause halts, and so never gets here.
    fn tick(&mut self, site: &mut Site<'_, Self>) {
        let from = self.parent.and_then(|parent| parent.port);
        self.awaited = site.degree() - u32::from(from.is_some());
        site.send_on(from, Message::Search);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Search => self.search(site, Some(from)),
            Message::Answer(holder) => {
                self.awaited = self.awaited.saturating_sub(1);
                if holder.is_some() || self.awaited == 0 {
                    self.answer(site, holder);
                }
            }
            Message::Cancel => {
                self.released = true;
                self.answer(site, None);
                self.cancel(site, Some(from));
            }
        }
        self.halt_if_done(site);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
