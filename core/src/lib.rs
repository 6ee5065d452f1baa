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
//! **Building an operation starts nothing.** It starts at its first poll and moves only while
//! it is polled. MPI's "post a receive, send, wait" is a [`join`] here.
//!
//! The folders are layers, from the top:
//!
//! - [`flow`]: dataflow that balances itself.
//! - [`algorithm`]: elections, waves and graph problems, each as a node.
//! - [`graph`]: what a node is, and the one driver that runs it on a graph of ranks.
//! - [`shared`]: windows, and shared memory in software.
//! - `recovery`: agreeing on who is left after a failure, and on who has come back.
//! - `group`: communicators of some ranks, and grids.
//! - `collective`: each algorithm as a schedule of rounds, and the one executor that runs them.
//! - [`operation`]: the state machines that [`Comm`] builds, and the ways to combine them.
//! - `endpoint`: the send/receive/probe trait, which is all that the layers above see.
//! - `engine`: connections, matching, flow control and liveness for one rank.
//! - `wire`: the bytes of the handshake and of every frame.
//! - [`transport`]: what a transport implements, and ready-made parts for firmware.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("numeric slices travel as they lie in memory, so the target must be little-endian");

mod address;
pub mod algorithm;
mod collective;
mod comm;
mod element;
mod endpoint;
mod engine;
mod error;
pub mod flow;
pub mod graph;
mod group;
#[doc(hidden)]
pub mod internals;
pub mod job;
mod key;
mod observed;
pub mod operation;
mod operator;
mod origin;
mod postage;
mod recovery;
pub mod shared;
mod time;
pub mod transport;
mod view;
mod wire;

pub use address::{Any, Destination, Rank, Source, Status, Tag, TagFilter};
pub use collective::Call;
pub use comm::Comm;
pub use element::{Element, ElementType, Located};
pub use error::{Cause, Error, Limit, OsError, Result};
pub use group::{Grid, Shift, balanced_dimensions};
pub use key::Key;
pub use operation::{Operation, join, wait_all, wait_any};
pub use operator::{
    BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc, Operator,
    Product, Sum,
};
pub use time::Instant;
pub use view::{View, ViewMut};
