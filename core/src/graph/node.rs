//! What an algorithm implements.

use core::fmt::Debug;
use core::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Port, Shape, Site};

/// One node's part in a distributed algorithm.
///
/// It does no I/O and reads no clock: all that it does goes through the [`Site`]. So the same value
/// runs between ranks, in a simulation, and under a checker that copies and compares it. Each link
/// delivers its messages once and in order, and nothing else about timing is known.
///
/// A right algorithm gives the right result, halts at every node, and leaves no message unread.
///
/// ```
/// use convoke_core::graph::{Node, Port, Site};
///
/// /// Finds the highest degree among a node's neighbours.
/// #[derive(Clone, Default, PartialEq, Eq, Hash)]
/// struct Busiest {
///     degree: u32,
///     heard: u32,
/// }
///
/// impl Node for Busiest {
///     const NAME: &str = "busiest";
///     type Message = u32;
///     type Link = ();
///
///     fn start(&mut self, site: &mut Site<'_, Self>) {
///         site.send_all(site.degree());
///         if site.degree() == 0 {
///             site.halt();
///         }
///     }
///
///     fn receive(&mut self, site: &mut Site<'_, Self>, _: Port, degree: u32) {
///         (self.degree, self.heard) = (self.degree.max(degree), self.heard + 1);
///         if self.heard == site.degree() {
///             site.halt();
///         }
///     }
/// }
/// ```
pub trait Node: Clone + Eq + Hash {
    /// Tells it from other algorithms, in errors and between ranks.
    const NAME: &'static str;

    /// The networks on which it is right. Any other is refused.
    const NETWORK: Shape = Shape::Any;

    /// If not, it runs until it is stopped. It then outlives its neighbours, of whose end
    /// [`link_lost`](Self::link_lost) tells it, and must bear with losing the messages that a
    /// neighbour is too slow to take.
    const HALTS: bool = true;

    /// What nodes send each other. It travels through postcard.
    type Message: Value;

    /// What it remembers of each neighbour. The driver keeps these, so a node needs no heap.
    type Link: Clone + Default + Eq + Hash;

    /// Called once at every node, before anything else.
    fn start(&mut self, site: &mut Site<'_, Self>);

    /// A message has come.
    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Self::Message);

    /// The [timer](Site::set_timer) has run out, or under [`Synchronised`](super::Synchronised) a
    /// new round begins.
    fn tick(&mut self, site: &mut Site<'_, Self>) {
        let _ = site;
    }

    /// Nothing more will come from `port`. Only a node that does not halt is told.
    fn link_lost(&mut self, site: &mut Site<'_, Self>, port: Port) {
        let _ = (site, port);
    }

    /// Whether it takes a message from this link now. If not, the message waits there.
    fn listens(link: &Self::Link) -> bool {
        let _ = link;
        true
    }

    /// The inputs that must be the same at every node, such as the root. Ranks that differ in these
    /// or in the name get an error as soon as a message passes between them.
    fn terms(&self) -> impl Serialize {}

    /// Whether `message` only keeps rounds in step. A simulation counts those apart.
    fn is_padding(message: &Self::Message) -> bool {
        let _ = message;
        false
    }
}

/// What a node can send. Any type that has these traits is one.
pub trait Value: Clone + Eq + Hash + Debug + Serialize + DeserializeOwned {}

impl<T: Clone + Eq + Hash + Debug + Serialize + DeserializeOwned> Value for T {}
