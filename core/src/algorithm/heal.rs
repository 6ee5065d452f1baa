//! A leader and a tree that repair themselves, in the manner of STP and RIP.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::graph::{Id, Node, Port, Running, Site};
use crate::{Error, Operation, Result};

/// A parent that has been silent for this many whole periods is given up.
const PATIENCE: u8 = 3;

/// Keeps a leader, and a breadth-first tree towards it, while nodes and links fail. In each part of
/// the network the leader is the highest id that lives.
///
/// Every period, and when a link is lost, a node tells its neighbours its leader and its distance. A
/// dead leader's id goes round only until its distance reaches the number of nodes.
///
/// It runs until it is stopped: see [`Running::settle`]. It sends 2m
/// messages a period, and is right 2n + 4 periods after the last change, if messages take less than
/// a period. Before that, nodes may disagree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Heal {
    period: Duration,
    nodes: u32,
    belief: Option<Belief>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Belief {
    leader: Id,
    distance: u32,
    parent: Id,
    /// The periods that have begun since the parent last spoke.
    silence: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Beacon {
    leader: Id,
    distance: u32,
}

impl Belief {
    fn alone(id: Id) -> Self {
        Self { leader: id, distance: 0, parent: id, silence: 0 }
    }
}

impl Heal {
    /// `nodes` is at least the number of nodes. All must have the same inputs.
    pub fn new(period: Duration, nodes: usize) -> Self {
        Self { period, nodes: nodes.try_into().unwrap_or(u32::MAX), belief: None }
    }

    /// The time after the last change by which all nodes are right.
    pub fn settling_time(&self) -> Duration {
        self.period.saturating_mul(self.nodes.saturating_mul(2).saturating_add(4))
    }

    /// Whom it takes for the leader now.
    pub fn leader(&self) -> Option<Id> {
        self.belief.map(|belief| belief.leader)
    }

    /// The neighbour towards the leader. The leader is its own.
    pub fn parent(&self) -> Option<Id> {
        self.belief.map(|belief| belief.parent)
    }

    /// The hops to the leader.
    pub fn distance(&self) -> Option<u32> {
        self.belief.map(|belief| belief.distance)
    }

    fn flood(&mut self, site: &mut Site<'_, Self>, belief: Belief) {
        self.belief = Some(belief);
        for port in site.ports() {
            // The parent must not take its own news for a second way to the leader.
            let is_parent = site.neighbour(port).id == belief.parent;
            let Belief { leader, distance, .. } =
                if is_parent { Belief::alone(site.id()) } else { belief };
            site.send(port, Beacon { leader, distance });
        }
    }
}

impl<const QUEUE: usize, const BYTES: usize> Running<'_, '_, Heal, QUEUE, BYTES> {
    /// Runs on until this node's leader and distance have stayed the same for the
    /// [settling time](Heal::settling_time), and gives that leader.
    ///
    /// Others may take that long again, and would take this node's silence for its death. So before
    /// leaving, run [`during`](Self::during) a barrier, or after a death settle once more.
    pub async fn settle(&mut self) -> Result<Id> {
        let view = |node: &Heal| node.leader().zip(node.distance());
        loop {
            let (before, patience) = (view(self.node()), self.node().settling_time());
            match (self.until(|node| view(node) != before).timeout(patience).await, before) {
                (Err(Error::Timeout), Some((leader, _))) => return Ok(leader),
                (outcome, _) => outcome?,
            }
        }
    }
}

impl Node for Heal {
    const NAME: &str = "heal";
    const HALTS: bool = false;
    type Message = Beacon;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.outlet.nodes() > self.nodes.into() {
            site.fail(Error::Usage("heal must be given at least the number of nodes"));
        }
        self.tick(site);
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        let belief = match self.belief {
            Some(belief) if belief.parent != site.id() && belief.silence < PATIENCE => {
                Belief { silence: belief.silence + 1, ..belief }
            }
            _ => Belief::alone(site.id()),
        };
        self.flood(site, belief);
        site.set_timer(self.period);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, beacon: Beacon) {
        let (parent, distance) = (site.neighbour(from).id, beacon.distance.saturating_add(1));
        let offer = match beacon.leader > site.id() && distance < self.nodes {
            true => Belief { leader: beacon.leader, distance, parent, silence: 0 },
            false => Belief::alone(site.id()),
        };
        let merit = |belief: Belief| (belief.leader, core::cmp::Reverse(belief.distance));
        // What the parent says holds even if it is worse.
        if self.belief.is_none_or(|belief| belief.parent == parent || merit(offer) > merit(belief))
        {
            self.belief = Some(offer);
        }
    }

    fn link_lost(&mut self, site: &mut Site<'_, Self>, port: Port) {
        let kept = self.belief.filter(|belief| belief.parent != site.neighbour(port).id);
        self.flood(site, kept.unwrap_or(Belief::alone(site.id())));
    }

    fn terms(&self) -> impl Serialize {
        (self.period, self.nodes)
    }
}
