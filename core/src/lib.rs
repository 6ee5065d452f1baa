//! Message passing and MPI-style collectives, with no `std`, no allocator, no I/O and no clock.
//!
//! A program is an async function of a [`Comm`], and runs unchanged on any transport:
//!
//! ```
//! use convoke_core::{Comm, Result, Sum};
//!
//! async fn mean(world: &Comm<'_>, reading: f64) -> Result<f64> {
//!     let mut total = [reading];
//!     world.allreduce(&mut total, Sum).await?;
//!     Ok(total[0] / world.size() as f64)
//! }
//! ```
//!
//! **Building an operation starts nothing.** It starts at its first poll and moves only while it is polled. What must
//! start at once and move by itself, as after `MPI_Irecv`, is a [request].
//!
//! The feature `std` adds what needs a heap or threads, and every crate for PCs turns it on.
//!
//! The modules are layers. From the bottom, each uses only those before it:
//!
//! | layer | owns |
//! |---|---|
//! | `vocabulary` | ranks, tags, time, elements, envelopes, errors |
//! | `wire` | frames and their bytes |
//! | `link` | what a [transport] implements, and ready-made links for firmware |
//! | `connection` | one peer: handshake, framing, credit, heartbeats |
//! | `peers` | dialling, the table of connections, loss |
//! | `matching` | the posted and unexpected queues; eager and rendezvous transfers |
//! | `region` | the protocol of windows and shared memories |
//! | `service` | the audit of collectives, the deadlock detector, membership, one-sided access |
//! | `engine` | composes those |
//! | [`endpoint`] | the send/receive/probe trait, which is all that the rest sees |
//! | `comm`, `operations`, [`request`] | communicators, and what a program polls |
//! | `collective`, `group`, `recovery` | schedules of rounds; new communicators and grids; shrinking |
//! | [`shared`], [`graph`], [`algorithm`], [`flow`] | windows and shared memory; nodes and their driver; dataflow |
//! | [`job`] | starting and ending a rank's part |

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

#[cfg(all(feature = "std", not(test)))]
extern crate std;

#[cfg(target_endian = "big")]
compile_error!("numeric slices travel as they lie in memory, so the target must be little-endian");

pub mod algorithm;
mod collective;
mod comm;
mod connection;
pub mod endpoint;
mod engine;
pub mod flow;
pub mod graph;
mod group;
#[doc(hidden)]
pub mod internals;
pub mod job;
mod link;
mod matching;
pub mod operation;
mod operations;
mod peers;
mod recovery;
mod region;
pub mod request;
mod service;
pub mod shared;
pub mod transport;
mod view;
mod vocabulary;
mod wire;

pub use comm::Comm;
pub use group::{Grid, Shift, balanced_dimensions};
pub use operations::{Operation, join, wait_all, wait_any, wait_some};
#[cfg(feature = "std")]
pub use request::Request;
pub use view::{View, ViewMut};
pub use vocabulary::operator::{
    BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc, Operator,
    Product, Sum,
};
pub use vocabulary::{
    Any, Call, Cause, Destination, Element, ElementType, Error, Instant, Key, Limit, Located,
    OsError, Rank, Result, Source, Status, Tag, TagFilter,
};
