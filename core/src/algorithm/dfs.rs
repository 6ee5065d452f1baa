//! Depth-first search by one token, as Cheung has it.

use serde::{Deserialize, Serialize};

use super::wave::Parent;
use crate::graph::{Id, Node, Port, Site};

/// Builds a true depth-first tree. The token crosses each link once each way, and ends at the root.
///
/// It takes exactly 2m messages and 2m rounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dfs {
    pub(super) root: Id,
    parent: Option<Parent>,
    /// All ports before this one have been used.
    cursor: u32,
}

/// The token has been sent on this link, or it leads to the parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Used(bool);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token;

impl Dfs {
    /// The token starts at `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { root: root.into(), parent: None, cursor: 0 }
    }

    /// The neighbour from which the token came first. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.parent.map(|parent| parent.id)
    }

    /// The token starts here, or has come `from` a neighbour.
    pub(super) fn pass<N: Node<Link = Used>>(
        &mut self,
        site: &mut Site<'_, N>,
        from: Option<Port>,
        token: N::Message,
    ) {
        let is_new_link =
            from.is_some_and(|port| !core::mem::replace(&mut site.link(port).0, true));
        if let Some(port) = from.filter(|_| is_new_link && self.parent.is_some()) {
            // Tarry's rule would let it go on from here, and the tree would not be depth-first.
            return site.send(port, token);
        }
        let parent = *self.parent.get_or_insert(Parent::at(site, from));
        while self.cursor < site.degree() {
            if !core::mem::replace(&mut site.link(Port(self.cursor)).0, true) {
                return site.send(Port(self.cursor), token);
            }
            self.cursor += 1;
        }
        parent.leave(site, token);
    }
}

impl Node for Dfs {
    const NAME: &str = "dfs";
    type Message = Token;
    type Link = Used;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.pass(site, None, Token);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, token: Token) {
        self.pass(site, Some(from), token);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
