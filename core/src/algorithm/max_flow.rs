//! Goldberg and Tarjan's push–relabel, in its asynchronous form.
//!
//! An echo counts the nodes, which is the source's height. A node knows only a lower bound on each
//! neighbour's height, so a push is taken only if it really goes downhill, and a refusal tells the
//! true height. No node rises while it has a push unanswered. One that is as high as the source cannot
//! reach the sink any more, and only gives back what it got.

use serde::{Deserialize, Serialize};

use super::diffusion::Diffusion;
use super::wave::Wave;
use crate::Error;
use crate::graph::{Id, Node, Port, Site};

/// Finds a greatest flow from a source to a sink. A link's weight is its capacity, either way.
///
/// It takes O(n²m) messages. Flow that cannot reach the sink goes back only when its nodes have risen
/// to n, which takes about nm. Besides its paths, the flow may have cycles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MaxFlow {
    source: Id,
    sink: Id,
    census: Wave,
    counted: u32,
    /// The source's height, once a push has told it.
    nodes: u32,
    height: u32,
    excess: i64,
    /// No port before this one takes a push at our height.
    cursor: u32,
    unanswered: u32,
    diffusion: Diffusion,
    flow: Option<u64>,
}

/// A link's part in a [`MaxFlow`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Share {
    flow: i64,
    /// The part of `flow` that may yet be refused.
    pushed: i64,
    height: u32,
}

impl Share {
    /// What flows to this neighbour. It is negative if it flows from there.
    pub fn flow(&self) -> i64 {
        self.flow
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Census,
    Counted(u32),
    Push { amount: i64, height: u32, nodes: u32 },
    Accept { engaged: bool },
    Refuse { height: u32 },
    Report,
    Stop,
}

impl MaxFlow {
    /// `source` and `sink` must differ.
    pub fn new(source: impl Into<Id>, sink: impl Into<Id>) -> Self {
        Self {
            source: source.into(),
            sink: sink.into(),
            census: Wave::default(),
            counted: 1,
            nodes: u32::MAX,
            height: 0,
            excess: 0,
            cursor: 0,
            unanswered: 0,
            diffusion: Diffusion::default(),
            flow: None,
        }
    }

    /// At the source and at the sink, the flow's value. Each link has its [`Share`].
    pub fn flow(&self) -> Option<u64> {
        self.flow
    }

    fn is_terminal(&self, site: &Site<'_, Self>) -> bool {
        [self.source, self.sink].contains(&site.id())
    }

    fn room(&self, site: &mut Site<'_, Self>, port: Port) -> i64 {
        let capacity = if self.height < self.nodes { site.neighbour(port).weight } else { 0 };
        (capacity as i64).saturating_sub(site.link(port).flow)
    }

    fn pass_census_on(&mut self, site: &mut Site<'_, Self>) {
        match self.census.returned().map(|parent| parent.port) {
            Some(Some(port)) => site.send(port, Message::Counted(self.counted)),
            Some(None) => {
                (self.height, self.nodes) = (self.counted, self.counted);
                self.diffusion.lead();
                for port in site.ports() {
                    self.push(site, port, site.neighbour(port).weight as i64);
                }
            }
            None => return,
        }
        // Forgetting how the census went lets a checker merge what follows.
        (self.census, self.counted) = (Wave::default(), 0);
    }

    /// Moves `amount` out through `port`.
    fn book(&mut self, site: &mut Site<'_, Self>, port: Port, amount: i64) {
        let link = site.link(port);
        link.flow = link.flow.wrapping_add(amount);
        self.excess = self.excess.wrapping_sub(amount);
    }

    fn push(&mut self, site: &mut Site<'_, Self>, port: Port, amount: i64) {
        self.book(site, port, amount);
        site.link(port).pushed = amount;
        site.send(port, Message::Push { amount, height: self.height, nodes: self.nodes });
        self.unanswered = self.unanswered.saturating_add(1);
        self.diffusion.count_sent();
    }

    fn discharge(&mut self, site: &mut Site<'_, Self>) {
        while self.excess > 0 && !self.is_terminal(site) {
            if self.cursor == site.degree() && (self.unanswered > 0 || !self.relabel(site)) {
                return;
            }
            let port = Port(self.cursor);
            let (link, room) = (*site.link(port), self.room(site, port));
            if room > 0 && link.pushed == 0 && link.height < self.height {
                self.push(site, port, room.min(self.excess));
            }
            self.cursor += 1;
        }
    }

    /// Rises just above the lowest neighbour that has room. Returns whether there is one.
    fn relabel(&mut self, site: &mut Site<'_, Self>) -> bool {
        let above = |port| {
            let height = site.link(port).height.checked_add(1);
            height.filter(|_| self.room(site, port) > 0 && site.link(port).pushed == 0)
        };
        let Some(height) = (0..self.cursor).map(Port).filter_map(above).min() else { return false };
        let ceiling = if self.height < self.nodes { self.nodes } else { u32::MAX };
        (self.height, self.cursor) = (height.clamp(self.height, ceiling), 0);
        true
    }

    /// Returns the amount that was pushed.
    fn answered(&mut self, site: &mut Site<'_, Self>, port: Port) -> i64 {
        self.unanswered = self.unanswered.saturating_sub(1);
        core::mem::take(&mut site.link(port).pushed)
    }
}

impl Node for MaxFlow {
    const NAME: &str = "max-flow";
    type Message = Message;
    type Link = Share;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        match (site.is(self.source), site.is(self.sink)) {
            _ if self.source == self.sink => {
                site.fail(Error::Usage("a flow's source and sink must be different nodes"));
            }
            (true, _) => self.census.spread(site, None, Message::Census),
            (false, _) => {}
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Census if !self.census.is_reached() => {
                self.census.spread(site, Some(from), Message::Census);
            }
            Message::Census => self.census.count_reply(),
            Message::Counted(nodes) => {
                self.counted = self.counted.saturating_add(nodes);
                self.census.count_reply();
            }
            // The source pushes only once, and its links must end up full.
            Message::Push { amount, height, nodes }
                if height > self.height || site.neighbour(from).id == self.source =>
            {
                (site.link(from).height, self.nodes) = (height, nodes);
                self.book(site, from, amount.wrapping_neg());
                self.discharge(site);
                site.send(from, Message::Accept { engaged: self.diffusion.engage(from) });
            }
            Message::Push { height, .. } => {
                site.link(from).height = height;
                site.send(from, Message::Refuse { height: self.height });
            }
            Message::Accept { engaged } => {
                self.answered(site, from);
                if !engaged {
                    self.diffusion.count_over();
                }
            }
            Message::Refuse { height } => {
                let amount = self.answered(site, from);
                self.book(site, from, amount.wrapping_neg());
                site.link(from).height = height;
                self.diffusion.count_over();
            }
            Message::Report => self.diffusion.count_over(),
            Message::Stop => {
                self.flow = self.is_terminal(site).then_some(self.excess.unsigned_abs());
                self.diffusion.stop(site, Message::Stop);
            }
        }
        self.pass_census_on(site);
        self.discharge(site);
        self.diffusion.settle(site, Message::Report, Message::Stop);
    }

    fn terms(&self) -> impl Serialize {
        (self.source, self.sink)
    }
}
