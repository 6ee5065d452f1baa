//! Le Lann, Chang and Roberts.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::graph::{Id, Node, Port, Shape, Site};

/// Elects the highest id on a one-way ring. Ids travel round, only higher ones are passed on, and
/// the one that comes home is announced.
///
/// It takes from 3n − 1 to n(n + 1)/2 + n messages, and 2n rounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lcr {
    next: Id,
    leader: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Candidate(Id),
    Elected(Id),
}

impl Lcr {
    /// A node that sends to its neighbour `next`. All must face the same way round.
    pub fn new(next: impl Into<Id>) -> Self {
        Self { next: next.into(), leader: None }
    }

    /// The highest id.
    pub fn leader(&self) -> Option<Id> {
        self.leader
    }

    fn pass_on(&self, site: &mut Site<'_, Self>, message: Message) {
        match site.port_to(self.next) {
            Some(port) => site.send(port, message),
            None => site.fail(Error::Usage("in lcr, the next node must be a neighbour")),
        }
    }
}

impl Node for Lcr {
    const NAME: &str = "lcr";
    const NETWORK: Shape = Shape::Ring;
    type Message = Message;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.pass_on(site, Message::Candidate(site.id()));
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            _ if site.degree() == 2 && site.neighbour(from).id == self.next => {
                site.fail(Error::Usage("in lcr, all nodes must face the same way round"));
            }
            Message::Candidate(id) if id < site.id() => {}
            Message::Candidate(id) if id > site.id() => self.pass_on(site, message),
            Message::Candidate(id) => self.pass_on(site, Message::Elected(id)),
            Message::Elected(id) => {
                if id != site.id() {
                    self.pass_on(site, message);
                }
                self.leader = Some(id);
                site.halt();
            }
        }
    }
}
