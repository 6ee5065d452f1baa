//! Message passing from the microcontroller to the cluster: the library for PCs.
//!
//! ```
//! use convoke::{Comm, Result, Sum};
//!
//! async fn program(world: &Comm<'_>) -> Result<()> {
//!     let mut members = [1u32];
//!     world.allreduce(&mut members, Sum).await?;
//!     assert_eq!(members[0] as usize, world.size());
//!     Ok(())
//! }
//!
//! fn main() -> Result<()> {
//!     convoke::run(program)
//! }
//! ```
//!
//! Started by itself, that runs a rank on each core, as threads. Under `convoke run -n 4` it is one
//! of four processes. [`Comm`] has the sends, receives and collectives.
//!
//! **Building an operation starts nothing.** It starts at its first poll and moves only while it
//! is polled. Operations that must move together are [`join`]ed. What must start at once and move by itself, as after
//! `MPI_Irecv`, is a [request].

// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod bootstrap;
mod caller;
#[cfg(unix)]
pub mod checkpoint;
mod environment;
#[cfg(unix)]
#[doc(hidden)]
#[allow(missing_docs, reason = "only Convoke's own crates see it")]
pub mod file;
pub mod flow;
mod job;
mod limits;
mod local_ranks;
mod member;
mod named_job;
mod overlap;
mod place;
mod pmi;
mod settings;
pub mod shared;
mod stats;
mod turns;

pub use convoke_core::{
    Any, BitAnd, BitOr, BitXor, Call, Cause, Comm, Destination, Element, ElementType, Error, Grid,
    Instant, Limit, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc,
    Operation, Operator, OsError, Product, Rank, Request, Result, Shift, Source, Status, Sum, Tag,
    TagFilter, View, ViewMut, algorithm, balanced_dimensions, endpoint, graph, join, operation,
    request, slot, wait_all, wait_any, wait_some,
};
#[cfg(all(unix, feature = "farm"))]
pub use convoke_farm as farm;
pub use convoke_heap::{Edges, HeapScratch, Limits};
#[doc(hidden)]
pub use environment::variables;
pub use job::{run, run_async};
#[doc(hidden)]
pub use member::Member;
pub use overlap::overlap;
#[doc(hidden)]
pub use place::claim_late;
pub use settings::Job;
#[doc(hidden)]
pub use stats::Figures;

/// The manual's program is compiled and run. It stands here, where the feature is.
#[cfg(all(doctest, unix, feature = "farm"))]
#[doc = include_str!("../../docs/farm.md")]
struct Manual;
