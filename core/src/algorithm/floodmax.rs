//! Flooding the highest id, in rounds.

use serde::Serialize;

use crate::graph::{Id, Node, Port, Site, Synchronised};

/// Elects the highest id on any graph. For d rounds, each node sends the highest that it has seen.
///
/// It takes exactly 2md messages and d rounds. **If d is less than the diameter, nodes may elect
/// different leaders.** The number of nodes is always enough.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FloodMax {
    rounds: u32,
    repeats: bool,
    round: u32,
    highest: Option<Id>,
    has_risen: bool,
}

impl FloodMax {
    /// `diameter` is d.
    pub fn new(diameter: u32) -> Synchronised<Self> {
        Self::with(diameter, true)
    }

    /// A node sends again only after its highest id has risen. The synchroniser fills the other
    /// rounds with empty messages.
    pub fn optimised(diameter: u32) -> Synchronised<Self> {
        Self::with(diameter, false)
    }

    fn with(rounds: u32, repeats: bool) -> Synchronised<Self> {
        Synchronised::new(Self { rounds, repeats, round: 0, highest: None, has_risen: true })
    }

    /// The highest id that it has seen, which once it has halted is the leader.
    pub fn leader(&self) -> Option<Id> {
        self.highest
    }
}

impl Node for FloodMax {
    const NAME: &str = "floodmax";
    type Message = Id;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.tick(site);
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        let highest = *self.highest.get_or_insert(site.id());
        if core::mem::replace(&mut self.has_risen, self.repeats) {
            site.send_all(highest);
        }
        self.round += 1;
        if self.round >= self.rounds || site.degree() == 0 {
            site.halt();
        }
    }

    fn receive(&mut self, _: &mut Site<'_, Self>, _: Port, id: Id) {
        if Some(id) > self.highest {
            (self.highest, self.has_risen) = (Some(id), true);
        }
    }

    fn terms(&self) -> impl Serialize {
        self.rounds
    }
}
