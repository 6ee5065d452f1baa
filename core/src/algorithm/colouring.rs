//! Jones and Plassmann.

use serde::Serialize;

use crate::graph::{Id, Node, Port, Site};
use crate::vocabulary::mix;

/// Gives neighbours different colours, none above its own degree: at most Δ + 1 in all. A node waits
/// for the neighbours that outrank it, and takes the lowest colour that they left.
///
/// It takes exactly m messages, and at most n − 1 rounds. Precedence is by a hash of the id, so chains
/// of waiting nodes are short even where ids rise along a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Colouring {
    seed: u64,
    awaited: u32,
    colour: Option<u32>,
}

/// A neighbour has the colour with this port's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Taken(bool);

impl Colouring {
    /// The same `seed` gives the same colours. All nodes must have the same.
    pub fn new(seed: u64) -> Self {
        Self { seed, awaited: 0, colour: None }
    }

    /// Its colour, from 0.
    pub fn colour(&self) -> Option<u32> {
        self.colour
    }

    fn is_outranked(&self, site: &Site<'_, Self>, port: Port) -> bool {
        let precedence = |id: Id| (mix(self.seed, id.0), id);
        precedence(site.neighbour(port).id) > precedence(site.id())
    }

    fn choose_if_free(&mut self, site: &mut Site<'_, Self>) {
        if self.awaited == 0 {
            let colour = site.ports().take_while(|&port| site.link(port).0).count() as u32;
            for port in site.ports() {
                if !self.is_outranked(site, port) {
                    site.send(port, colour);
                }
            }
            self.colour = Some(colour);
            site.halt();
        }
    }
}

impl Node for Colouring {
    const NAME: &str = "colouring";
    type Message = u32;
    type Link = Taken;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.awaited = site.ports().filter(|&port| self.is_outranked(site, port)).count() as u32;
        self.choose_if_free(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, _: Port, colour: u32) {
        if colour < site.degree() {
            site.link(Port(colour)).0 = true;
        }
        self.awaited -= 1;
        self.choose_if_free(site);
    }

    fn terms(&self) -> impl Serialize {
        self.seed
    }
}
