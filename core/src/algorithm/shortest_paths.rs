//! Bellman and Ford, with the end detected as Chandy and Misra do it.

use serde::{Deserialize, Serialize};

use super::diffusion::Diffusion;
use super::wave::Parent;
use crate::graph::{Id, Node, Port, Site};

/// Finds each node's lightest path to the root. A node that hears of a shorter one offers it to its
/// neighbours. While an offer on a link is unanswered, only the best later one is kept for it.
///
/// In lock step it takes at most 5n rounds and 12mn + 2m messages. Under the worst timing, the messages
/// are not polynomial in n.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ShortestPaths {
    root: Id,
    best: Option<(Parent, u64)>,
    diffusion: Diffusion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Link {
    #[default]
    Free,
    Offered,
    /// The offer that is under way is no longer our best.
    Outdated,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Offer(u64),
    Answer { engaged: bool },
    Report,
    Stop,
}

impl ShortestPaths {
    /// The paths lead to `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { root: root.into(), best: None, diffusion: Diffusion::default() }
    }

    /// The next node on the best path so far. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.best.map(|(parent, _)| parent.id)
    }

    /// The weight of that path.
    pub fn distance(&self) -> Option<u64> {
        self.best.map(|(_, distance)| distance)
    }

    fn improve(&mut self, site: &mut Site<'_, Self>, from: Option<Port>, distance: u64) {
        self.best = Some((Parent::at(site, from), distance));
        for port in site.ports() {
            match site.link(port) {
                Link::Free => self.offer(site, port),
                busy => *busy = Link::Outdated,
            }
        }
    }

    fn offer(&mut self, site: &mut Site<'_, Self>, port: Port) {
        if let Some((_, distance)) = self.best.filter(|(parent, _)| parent.port != Some(port)) {
            *site.link(port) = Link::Offered;
            site.send(port, Message::Offer(distance.saturating_add(site.neighbour(port).weight)));
            self.diffusion.count_sent();
        }
    }
}

impl Node for ShortestPaths {
    const NAME: &str = "shortest-paths";
    type Message = Message;
    type Link = Link;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.diffusion.lead();
            self.improve(site, None, 0);
            self.diffusion.settle(site, Message::Report, Message::Stop);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Offer(distance) => {
                if self.distance().is_none_or(|best| distance < best) {
                    self.improve(site, Some(from), distance);
                }
                site.send(from, Message::Answer { engaged: self.diffusion.engage(from) });
            }
            Message::Answer { engaged } => {
                if core::mem::take(site.link(from)) == Link::Outdated {
                    self.offer(site, from);
                }
                if !engaged {
                    self.diffusion.count_over();
                }
            }
            Message::Report => self.diffusion.count_over(),
            Message::Stop => self.diffusion.stop(site, Message::Stop),
        }
        self.diffusion.settle(site, Message::Report, Message::Stop);
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
