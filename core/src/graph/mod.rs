//! Algorithms on a graph of ranks, each of which knows only its neighbours.
//!
//! An algorithm is a [`Node`]: a small value that is fed messages and a timer, and sends messages.
//! A [`Graph`] runs any node on any transport. [`algorithm`](crate::algorithm) has ready-made ones.
//!
//! ```
//! use convoke_core::algorithm::Hs;
//! use convoke_core::graph::{Graph, Id, Neighbour, Slot};
//! use convoke_core::{Comm, Result};
//!
//! async fn elect(world: &Comm<'_>) -> Result<Option<Id>> {
//!     let mut neighbours = [1, -1].map(|step| Neighbour::new(world.neighbour(step)));
//!     let ring = Graph::new(world, &mut neighbours).await?;
//!     let node = ring.run(Hs::new(), &mut [Slot::new(), Slot::new()]).await?;
//!     Ok(node.leader())
//! }
//! ```

mod driver;
mod node;
mod run_until;
pub(crate) mod site;
pub(crate) mod slot;
mod survey;
mod synchroniser;
mod topology;

pub use crate::vocabulary::{Id, Shape};
pub use driver::Running;
pub use node::{Node, Value};
pub use run_until::{During, Until};
pub use site::{Neighbour, Port, Site};
pub use slot::Slot;
pub use synchroniser::Synchronised;
pub use topology::Graph;
