//! Gallager, Humblet and Spira.
//!
//! Fragments of the tree each find their lightest outgoing edge and join across it. A fragment is
//! named by its core, the edge at which two of the same level merged. The paper puts a message that
//! cannot be answered yet back into the queue; here it waits in its link.

use serde::{Deserialize, Serialize};

use super::Edge;
use super::wave::Parent;
use crate::graph::{Id, Node, Port, Site};

/// Builds a minimum spanning tree. Equal weights are told apart by the ids at their ends. The root
/// is the lower end of the last core.
///
/// It takes at most 2m + 5n log₂ n + n messages, and 5n log₂ n + n rounds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mst {
    level: u8,
    core: Option<Edge>,
    finding: bool,
    towards_core: Option<Port>,
    /// No port before this one is a candidate. Ports are in the order of their edges.
    cursor: u32,
    testing: bool,
    reports_due: u32,
    best: Option<(Edge, Port)>,
    /// What the other end of the core found, while we are still looking.
    early_report: Option<Option<Edge>>,
    parent: Option<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    kind: Kind,
    connect: Option<u8>,
    test: Option<(u8, Option<Edge>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Kind {
    #[default]
    Candidate,
    Branch,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Connect { level: u8 },
    Initiate { level: u8, core: Option<Edge>, finding: bool },
    Test { level: u8, core: Option<Edge> },
    Accept,
    Reject,
    Report(Option<Edge>),
    ChangeCore,
    Stop,
}

impl Mst {
    /// It needs no input.
    pub fn new() -> Self {
        Self::default()
    }

    /// The neighbour towards the root. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.parent
    }

    fn edge(site: &Site<'_, Self>, port: Port) -> Edge {
        Edge::new(site.id(), site.neighbour(port))
    }

    fn connect(&mut self, site: &mut Site<'_, Self>, port: Port) {
        site.link(port).kind = Kind::Branch;
        site.send(port, Message::Connect { level: self.level });
        self.answer_connect(site, port);
    }

    fn answer_connect(&mut self, site: &mut Site<'_, Self>, port: Port) {
        let link = site.link(port);
        if link.connect.take_if(|level| *level < self.level).is_some() {
            link.kind = Kind::Branch;
            self.initiate(site, port);
        } else if link.kind == Kind::Branch && link.connect.take().is_some() {
            let (level, core) = (self.level.saturating_add(1), Some(Self::edge(site, port)));
            site.send(port, Message::Initiate { level, core, finding: true });
        }
    }

    fn initiate(&mut self, site: &mut Site<'_, Self>, port: Port) {
        let Self { level, core, finding, .. } = *self;
        site.send(port, Message::Initiate { level, core, finding });
        self.reports_due = self.reports_due.saturating_add(finding.into());
    }

    fn test(&mut self, site: &mut Site<'_, Self>) {
        while self.cursor < site.degree() && site.link(Port(self.cursor)).kind != Kind::Candidate {
            self.cursor += 1;
        }
        self.testing = self.cursor < site.degree();
        if self.testing {
            site.send(Port(self.cursor), Message::Test { level: self.level, core: self.core });
        }
    }

    fn answer_test(&mut self, site: &mut Site<'_, Self>, port: Port) {
        match site.link(port).test.take_if(|(level, _)| *level <= self.level) {
            Some((_, core)) if core != self.core => site.send(port, Message::Accept),
            // Two tests that cross are each other's rejection.
            Some(_) if self.testing && self.cursor == port.0 => {
                Self::reject(site, port);
                self.test(site);
            }
            Some(_) => {
                Self::reject(site, port);
                site.send(port, Message::Reject);
            }
            None => {}
        }
    }

    fn reject(site: &mut Site<'_, Self>, port: Port) {
        if site.link(port).kind == Kind::Candidate {
            site.link(port).kind = Kind::Rejected;
        }
    }

    fn consider(&mut self, edge: Option<Edge>, port: Port) {
        self.best = self.best.into_iter().chain(edge.map(|edge| (edge, port))).min();
    }

    /// Reports once this node's part of the search is over. At the core, it then decides.
    fn conclude(&mut self, site: &mut Site<'_, Self>) {
        let (Some(port), best) = (self.towards_core, self.best.map(|(edge, _)| edge)) else {
            return;
        };
        if self.finding && !self.testing && self.reports_due == 0 {
            self.finding = false;
            site.send(port, Message::Report(best));
        }
        match (self.early_report.take_if(|_| !self.finding), best) {
            (Some(None), None) => self.stop(site, site.id() < site.neighbour(port).id),
            (Some(theirs), Some(ours)) if theirs.is_none_or(|theirs| ours < theirs) => {
                self.change_core(site);
            }
            _ => {}
        }
    }

    fn change_core(&mut self, site: &mut Site<'_, Self>) {
        match self.best {
            Some((_, port)) if site.link(port).kind == Kind::Branch => {
                site.send(port, Message::ChangeCore);
            }
            Some((_, port)) => self.connect(site, port),
            None => {}
        }
    }

    fn stop(&mut self, site: &mut Site<'_, Self>, is_root: bool) {
        for port in site.ports().filter(|&port| Some(port) != self.towards_core) {
            if site.link(port).kind == Kind::Branch {
                site.send(port, Message::Stop);
            }
        }
        self.parent = Some(Parent::at(site, self.towards_core.filter(|_| !is_root)).id);
        site.halt();
    }
}

impl Node for Mst {
    const NAME: &str = "mst";
    type Message = Message;
    type Link = Link;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        match site.degree() {
            0 => self.stop(site, true),
            _ => self.connect(site, Port(0)),
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Connect { level } => {
                site.link(from).connect = Some(level);
                self.answer_connect(site, from);
            }
            Message::Initiate { level, core, finding } => {
                (self.level, self.core, self.finding) = (level, core, finding);
                (self.towards_core, self.best) = (Some(from), None);
                for port in site.ports().filter(|&port| port != from) {
                    if site.link(port).kind == Kind::Branch {
                        self.initiate(site, port);
                    }
                    self.answer_connect(site, port);
                }
                site.ports().for_each(|port| self.answer_test(site, port));
                if finding {
                    self.test(site);
                }
            }
            Message::Test { level, core } => {
                site.link(from).test = Some((level, core));
                self.answer_test(site, from);
            }
            Message::Accept => {
                self.testing = false;
                self.consider(Some(Self::edge(site, from)), from);
            }
            Message::Reject => {
                Self::reject(site, from);
                self.test(site);
            }
            Message::Report(edge) if Some(from) == self.towards_core => {
                self.early_report = Some(edge);
            }
            Message::Report(edge) => {
                self.reports_due = self.reports_due.saturating_sub(1);
                self.consider(edge, from);
            }
            Message::ChangeCore => self.change_core(site),
            Message::Stop => self.stop(site, false),
        }
        self.conclude(site);
    }
}
