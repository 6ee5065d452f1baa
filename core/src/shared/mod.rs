//! Memory that other ranks use with no matching call: a [`Window`] at each rank, or one [`Memory`] for all.
//!
//! ```
//! # use convoke_core::*;
//! # async fn f(world: &Comm<'_>) -> Result<()> {
//! let tickets = world.window::<u64>(1).await?;
//! let mine = tickets.fetch_and_add(Rank(0), 0, 1).await?;
//! tickets.close().await
//! # }
//! ```

// Both are *regions*, whose bytes and state lie in the engine's storage. The protocol has no I/O:
//
// | file | job |
// |---|---|
// | `store`, `plan` | the memory of regions, and how much one needs |
// | `region` | one region's state, and which of the next four a note is for |
// | `one_sided` | both ends of a put, a get and a fetch |
// | `locks` | both ends of a lock |
// | `directory` | a page's home |
// | `cache`, `diff` | a rank's copies of pages, and its changes to them |
// | `task` | what a program has asked for, as steps that may have to wait |
//
// `opening`, `operations`, `window`, `memory` and `pager` are the program's side.

mod cache;
mod diff;
mod directory;
mod locks;
mod memory;
mod one_sided;
mod opening;
mod operations;
pub(crate) mod pager;
mod plan;
#[cfg(test)]
mod proofs;
mod region;
mod store;
mod task;
mod window;

pub use memory::{Counters, Memory, Mode, Sharing};
pub use opening::Opening;
pub use operations::{Accessing, Fencing, Fetching, Storing};
pub use window::Window;

pub(crate) use pager::Pager;
pub(crate) use plan::Plan;
pub(crate) use region::{Key, Post, Region};
pub(crate) use store::tables;
pub(crate) use task::{Halt, Task};
