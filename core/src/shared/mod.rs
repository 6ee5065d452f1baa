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

// This is the program's side. Both are *regions*, whose protocol is in the module of that name.

mod memory;
mod opening;
mod operations;
#[cfg(feature = "std")]
pub(crate) mod untyped;
mod window;

pub use memory::{Memory, Sharing};
pub use opening::Opening;
pub use operations::{Accessing, Fencing, Fetching, Storing};
pub use window::Window;

use crate::region::Plan;
pub use crate::region::{Counters, Mode};
