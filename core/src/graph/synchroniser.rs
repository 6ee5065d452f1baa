//! Rounds on a network that has none: Awerbuch's α synchroniser.
//!
//! In each round a node sends exactly one message on every link, empty if it has nothing to say,
//! and takes exactly one from each. That costs at most 2m messages a round, and no extra time.

use core::ops::Deref;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::site::Outlet;
use super::{Id, Node, Port, Shape, Site};
use crate::Error;

/// Runs a node in rounds, as if all nodes shared a clock. It dereferences to that node.
///
/// [`start`](Node::start) begins the first round and [`tick`](Node::tick) each later one, in which
/// the node may send one message on each link. It then receives all that its neighbours sent in the
/// same round, in any order; what it sends meanwhile goes in the next. [`halt`](Site::halt) makes
/// the round that is about to be sent its last, in which it still receives. Nodes may halt in
/// different rounds, and later messages to one that has are dropped. The node has no timer, is not
/// asked whether it [`listens`](Node::listens), and must be one that halts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Synchronised<N> {
    node: N,
    awaited: u32,
    /// The node has halted.
    leaving: bool,
    /// And its last round has been sent.
    left: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Beat<M> {
    message: Option<M>,
    last: bool,
}

/// What [`Synchronised`] keeps for a link. It dereferences to what the node does.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Paced<M, L> {
    link: L,
    next: Option<M>,
    awaited: bool,
    gone: bool,
}

impl<N: Node> Synchronised<N> {
    /// `node`, in rounds.
    pub fn new(node: N) -> Self {
        const { assert!(N::HALTS, "rounds need every message, so a synchronised node must halt") };
        Self { node, awaited: 0, leaving: false, left: false }
    }

    fn with(&mut self, site: &mut Site<'_, Self>, event: impl FnOnce(&mut N, &mut Site<'_, N>)) {
        let mut outlet = InRound { outlet: site.outlet, leaving: &mut self.leaving };
        event(&mut self.node, &mut Site::new(site.id, site.neighbours, &mut outlet));
    }

    fn send_round(&mut self, site: &mut Site<'_, Self>) {
        self.left = self.leaving;
        for port in site.ports() {
            let link = site.link(port);
            let message = link.next.take();
            if !link.gone {
                link.awaited = true;
                self.awaited += 1;
                site.send(port, Beat { message, last: self.left });
            }
        }
        match self.awaited {
            0 if self.left => site.halt(),
            // With no neighbour left to set the pace, a loop here would be work without bound.
            0 => site.set_timer(Duration::ZERO),
            _ => {}
        }
    }
}

impl<N: Node> Node for Synchronised<N> {
    const NAME: &'static str = N::NAME;
    const NETWORK: Shape = N::NETWORK;
    type Message = Beat<N::Message>;
    type Link = Paced<N::Message, N::Link>;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.with(site, N::start);
        self.send_round(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, beat: Self::Message) {
        let link = site.link(from);
        (link.awaited, link.gone) = (false, beat.last);
        self.awaited -= 1;
        if let Some(message) = beat.message {
            self.with(site, |node, site| node.receive(site, from, message));
        }
        match self.awaited {
            0 if self.left => site.halt(),
            0 => self.tick(site),
            _ => {}
        }
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        if !self.leaving {
            self.with(site, N::tick);
        }
        self.send_round(site);
    }

    /// A neighbour may be one round ahead, and that message waits on the link.
    fn listens(link: &Self::Link) -> bool {
        link.awaited
    }

    fn terms(&self) -> impl Serialize {
        self.node.terms()
    }

    fn is_padding(beat: &Self::Message) -> bool {
        beat.message.is_none()
    }
}

struct InRound<'a, N: Node> {
    outlet: &'a mut dyn Outlet<Synchronised<N>>,
    leaving: &'a mut bool,
}

impl<N: Node> Outlet<N> for InRound<'_, N> {
    fn has(&self, id: Id) -> bool {
        self.outlet.has(id)
    }

    fn nodes(&self) -> u64 {
        self.outlet.nodes()
    }

    fn link(&mut self, port: Port) -> &mut N::Link {
        &mut self.outlet.link(port).link
    }

    fn send(&mut self, port: Port, message: N::Message) {
        if self.outlet.link(port).next.replace(message).is_some() {
            self.fail(Error::Usage("a synchronised node sent twice on one link in a round"));
        }
    }

    fn set_timer(&mut self, _: Duration) {
        self.fail(Error::Usage("a synchronised node has no timer: count its rounds instead"));
    }

    fn halt(&mut self) {
        *self.leaving = true;
    }

    fn fail(&mut self, error: Error) {
        self.outlet.fail(error);
    }
}

impl<N> Deref for Synchronised<N> {
    type Target = N;

    fn deref(&self) -> &N {
        &self.node
    }
}

impl<M, L> Deref for Paced<M, L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.link
    }
}

impl<M, L: Default> Default for Paced<M, L> {
    fn default() -> Self {
        Self { link: L::default(), next: None, awaited: false, gone: false }
    }
}

impl<M: core::fmt::Debug> core::fmt::Debug for Beat<M> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match &self.message {
            Some(message) => message.fmt(f)?,
            None => f.write_str("(empty)")?,
        }
        f.write_str(if self.last { ", last round" } else { "" })
    }
}
