//! Luby's maximal independent set.

use serde::{Deserialize, Serialize};

use crate::graph::{Node, Port, Site, Synchronised};
use crate::vocabulary::mix;

/// Picks nodes of which no two are neighbours, and to which none can be added. In one round the
/// undecided draw lots; in the next, those that beat all their neighbours join.
///
/// A pair of rounds halves the undecided edges on average, so O(log n) rounds and O(m) messages are
/// expected. It never takes more than 2n rounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mis {
    seed: u64,
    /// In a round of drawing: our lot, and whether a neighbour's beats it.
    lot: Option<(u32, bool)>,
    in_set: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Lot(u32),
    Joined,
}

impl Mis {
    /// The same `seed` gives the same set. Nodes need not have the same.
    pub fn new(seed: u64) -> Synchronised<Self> {
        Synchronised::new(Self { seed, lot: None, in_set: None })
    }

    /// Whether this node is in the set.
    pub fn in_set(&self) -> Option<bool> {
        self.in_set
    }
}

impl Node for Mis {
    const NAME: &str = "mis";
    type Message = Message;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.tick(site);
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        match self.lot.take() {
            _ if self.in_set.is_some() => site.halt(),
            None => {
                self.seed = mix(self.seed, site.id().0);
                self.lot = Some((self.seed as u32, false));
                site.send_all(Message::Lot(self.seed as u32));
            }
            Some((_, false)) => {
                self.in_set = Some(true);
                site.send_all(Message::Joined);
                site.halt();
            }
            Some((_, true)) => {}
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match (message, &mut self.lot) {
            (Message::Lot(theirs), Some((ours, beaten))) => {
                *beaten |= (theirs, site.neighbour(from).id) > (*ours, site.id());
            }
            (Message::Lot(_), None) => {}
            (Message::Joined, _) => self.in_set = Some(false),
        }
    }
}
