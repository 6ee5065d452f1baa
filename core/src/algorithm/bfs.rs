//! A breadth-first tree, one layer at a time.

use serde::{Deserialize, Serialize};

use super::wave::Parent;
use crate::graph::{Id, Node, Port, Site};

/// Builds a true breadth-first tree under any timing. The root sends a pulse down the tree, its
/// newest layer explores one hop further, and the reports come back before the next pulse. A branch
/// that has stopped growing halts.
///
/// For a tree of depth D it takes at most 2m + 2(n − 1)D messages and (D + 1)(D + 2) rounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bfs {
    root: Id,
    place: Option<(Parent, u32)>,
    awaited: u32,
    growing: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Link {
    #[default]
    Unknown,
    Asked,
    /// A child whose branch may grow.
    Growing,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Explore { distance: u32 },
    Accept,
    Refuse,
    Pulse,
    Grown,
    Finished,
}

impl Bfs {
    /// The tree grows from `root`.
    pub fn new(root: impl Into<Id>) -> Self {
        Self { root: root.into(), place: None, awaited: 0, growing: 0 }
    }

    /// The neighbour towards the root. The root is its own.
    pub fn parent(&self) -> Option<Id> {
        self.place.map(|(parent, _)| parent.id)
    }

    /// The hops from the root.
    pub fn distance(&self) -> Option<u32> {
        self.place.map(|(_, distance)| distance)
    }

    fn pulse(&mut self, site: &mut Site<'_, Self>) {
        let distance = self.distance().unwrap_or(0).saturating_add(1);
        self.awaited = 0;
        for port in site.ports() {
            match *site.link(port) {
                Link::Unknown => {
                    *site.link(port) = Link::Asked;
                    site.send(port, Message::Explore { distance });
                }
                Link::Growing => site.send(port, Message::Pulse),
                Link::Asked | Link::Closed => continue,
            }
            self.awaited += 1;
        }
        if self.awaited == 0 {
            self.report(site);
        }
    }

    fn answered(&mut self, site: &mut Site<'_, Self>, from: Port, link: Link) {
        let before = core::mem::replace(site.link(from), link);
        self.growing += u32::from(link == Link::Growing);
        self.growing -= u32::from(before == Link::Growing);
        self.awaited = self.awaited.saturating_sub(1);
        if self.awaited == 0 {
            self.report(site);
        }
    }

    fn report(&mut self, site: &mut Site<'_, Self>) {
        let Some((parent, _)) = self.place else { return };
        match parent.port {
            _ if self.growing == 0 => parent.leave(site, Message::Finished),
            Some(port) => site.send(port, Message::Grown),
            None => self.pulse(site),
        }
    }
}

impl Node for Bfs {
    const NAME: &str = "bfs";
    type Message = Message;
    type Link = Link;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        if site.is(self.root) {
            self.place = Some((Parent::at(site, None), 0));
            self.pulse(site);
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        match message {
            Message::Explore { .. } if *site.link(from) == Link::Asked => {
                // It crossed ours, and each counts as the other's refusal.
                self.answered(site, from, Link::Closed);
            }
            Message::Explore { .. } if *site.link(from) != Link::Unknown => {}
            Message::Explore { distance } => {
                *site.link(from) = Link::Closed;
                site.send(from, self.place.map_or(Message::Accept, |_| Message::Refuse));
                self.place.get_or_insert((Parent::at(site, Some(from)), distance));
            }
            Message::Accept | Message::Grown => self.answered(site, from, Link::Growing),
            Message::Refuse | Message::Finished => self.answered(site, from, Link::Closed),
            Message::Pulse => self.pulse(site),
        }
    }

    fn terms(&self) -> impl Serialize {
        self.root
    }
}
