//! A logical ring, threaded by a depth-first token.

use serde::{Deserialize, Serialize};

use super::dfs::{Dfs, Used};
use crate::graph::{Id, Node, Port, Site};

/// Links all nodes of any graph into one logical ring. Each points to the node that a depth-first
/// token found before it, and the root to the last. So the next node need not be a neighbour, but a
/// lap takes at most 2(n − 1) hops.
///
/// It takes exactly 2m messages and 2m rounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ring {
    search: Dfs,
    next: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token {
    newest: Id,
}

impl Ring {
    /// The token starts at `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { search: Dfs::new(root), next: None }
    }

    /// The next node of the ring.
    pub fn next(&self) -> Option<Id> {
        self.next
    }
}

impl Node for Ring {
    const NAME: &str = "ring";
    type Message = Token;
    type Link = Used;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.search.root) {
            self.next = Some(site.id());
            self.search.pass(site, None, Token { newest: site.id() });
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, mut token: Token) {
        if site.id() == self.search.root {
            self.next = Some(token.newest);
        } else if self.next.is_none() {
            self.next = Some(core::mem::replace(&mut token.newest, site.id()));
        }
        self.search.pass(site, Some(from), token);
    }

    fn terms(&self) -> impl Serialize {
        self.search.root
    }
}
