//! Hirschberg and Sinclair.

use serde::{Deserialize, Serialize};

use crate::graph::{Id, Node, Port, Shape, Site};

/// Elects the highest id on a two-way ring. In phase k a node probes 2ᵏ hops both ways, and goes on
/// if it met no higher id. The one whose probe comes home sends a marker round each way, which
/// sweeps up the probes that are still in flight.
///
/// It takes at most 8n(⌈log₂ n⌉ + 1) + 2n messages, and 8n rounds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hs {
    phase: u8,
    /// One of this phase's two probes is back.
    half_back: bool,
    leader: Option<Id>,
    /// One of the two markers has come.
    half_stopped: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Probe { id: Id, hops: u64 },
    Reply(Id),
    Stop(Id),
}

impl Hs {
    /// It needs no input, not even a sense of direction.
    pub fn new() -> Self {
        Self::default()
    }

    /// The highest id.
    pub fn leader(&self) -> Option<Id> {
        self.leader
    }

    /// In a ring of one or two, both ways lead through the one port.
    fn opposite(site: &Site<'_, Self>, port: Port) -> Port {
        Port((port.0 + 1) % site.degree())
    }

    fn send_both_ways(site: &mut Site<'_, Self>, message: Message) {
        site.send(Port(0), message.clone());
        site.send(Self::opposite(site, Port(0)), message);
    }

    fn probe(&self, site: &mut Site<'_, Self>) {
        let hops = 1u64.unbounded_shl(self.phase.into());
        Self::send_both_ways(site, Message::Probe { id: site.id(), hops });
    }
}

impl Node for Hs {
    const NAME: &str = "hs";
    const NETWORK: Shape = Shape::Ring;
    type Message = Message;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.probe(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Message) {
        let (me, onward) = (site.id(), Self::opposite(site, from));
        match message {
            Message::Stop(id) => {
                self.leader = Some(id);
                if id != me {
                    site.send(onward, message);
                }
                if core::mem::replace(&mut self.half_stopped, true) {
                    site.halt();
                }
            }
            // Nothing may follow a marker.
            _ if self.leader.is_some() => {}
            Message::Probe { id, .. } if id < me => {}
            Message::Probe { id, .. } if id == me => {
                self.leader = Some(me);
                Self::send_both_ways(site, Message::Stop(me));
            }
            Message::Probe { id, hops: 0 | 1 } => site.send(from, Message::Reply(id)),
            Message::Probe { id, hops } => site.send(onward, Message::Probe { id, hops: hops - 1 }),
            Message::Reply(id) if id != me => site.send(onward, message),
            Message::Reply(_) => {
                self.half_back = !self.half_back;
                if !self.half_back {
                    self.phase = self.phase.saturating_add(1);
                    self.probe(site);
                }
            }
        }
    }
}
