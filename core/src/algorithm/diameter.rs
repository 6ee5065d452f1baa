//! Breadth-first waves that never collide, after Holzer and Wattenhofer.
//!
//! A pebble walks the graph depth first. Each node that it finds starts a wave, and holds the pebble
//! for a round. So the waves pass every node in the order started, and one counter tells a new wave
//! from an old. When the pebble finds a node, all earlier waves have been there: the longest of
//! their distances, over all nodes, is the diameter.

use serde::{Deserialize, Serialize};

use super::wave::Parent;
use crate::graph::{Id, Node, Port, Site, Synchronised};

/// Tells every node the greatest number of hops between any two.
///
/// It takes at most 4n rounds and 2m(n + 1) + 2n messages, and the synchroniser's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diameter {
    root: Id,
    parent: Option<Parent>,
    /// All ports before this one lead to nodes that the pebble has found.
    cursor: u32,
    /// The number of the latest wave that was here, from 1.
    latest: u32,
    farthest: u32,
    wave: Option<Wave>,
    pebble: Option<(Pebble, Option<Port>)>,
    diameter: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wave {
    number: u32,
    hops: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pebble {
    waves: u32,
    farthest: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Wave(Wave),
    Pebble(Pebble, Option<Wave>),
    Diameter(u32),
}

/// The neighbour has started its wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Found(bool);

impl Diameter {
    /// The pebble starts at `root`.
    pub fn new(root: impl Into<Id>) -> Synchronised<Self> {
        Synchronised::new(Self {
            root: root.into(),
            parent: None,
            cursor: 0,
            latest: 0,
            farthest: 0,
            wave: None,
            pebble: None,
            diameter: None,
        })
    }

    /// The diameter, in hops.
    pub fn diameter(&self) -> Option<u32> {
        self.diameter
    }

    fn hear(&mut self, site: &mut Site<'_, Self>, from: Port, Wave { number, hops }: Wave) {
        site.link(from).0 |= hops == 1;
        if number > self.latest {
            (self.latest, self.farthest) = (number, self.farthest.max(hops));
            self.wave = Some(Wave { number, hops: hops.saturating_add(1) });
        }
    }

    /// Returns where the pebble goes in this round, if it is here and moves.
    fn move_pebble(&mut self, site: &mut Site<'_, Self>) -> Option<(Port, Pebble)> {
        let (pebble, from) = self.pebble.take()?;
        let Some(parent) = self.parent else {
            self.parent = Some(Parent::at(site, from));
            self.latest = pebble.waves.saturating_add(1);
            self.wave = Some(Wave { number: self.latest, hops: 1 });
            let farthest = pebble.farthest.max(self.farthest);
            self.pebble = Some((Pebble { waves: self.latest, farthest }, None));
            return None;
        };
        while self.cursor < site.degree() && site.link(Port(self.cursor)).0 {
            self.cursor += 1;
        }
        let to = Some(Port(self.cursor)).filter(|port| port.0 < site.degree()).or(parent.port);
        if to.is_none() {
            self.diameter = Some(pebble.farthest);
        }
        Some((to?, pebble))
    }
}

impl Node for Diameter {
    const NAME: &str = "diameter";
    type Message = Message;
    type Link = Found;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.pebble = Some((Pebble { waves: 0, farthest: 0 }, None));
            self.tick(site);
        }
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        let (pebble, wave) = (self.move_pebble(site), self.wave.take());
        if let Some(diameter) = self.diameter {
            // A wave that is still under way has nothing more to tell.
            site.send_all(Message::Diameter(diameter));
            return site.halt();
        }
        if let Some((to, pebble)) = pebble {
            site.send(to, Message::Pebble(pebble, wave));
        }
        if let Some(wave) = wave {
            site.send_on(pebble.map(|(to, _)| to), Message::Wave(wave));
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Wave(wave) => self.hear(site, from, wave),
            Message::Pebble(pebble, wave) => {
                wave.into_iter().for_each(|wave| self.hear(site, from, wave));
                self.pebble = Some((pebble, Some(from)));
            }
            Message::Diameter(diameter) => self.diameter = Some(diameter),
        }
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
