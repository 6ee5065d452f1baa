//! Communicators of some of the ranks, and grids.
//!
//! A new communicator's messages are told apart by a
//! number that its rank 0 has never given out before, so nothing of a dropped one can reach another.

mod balance;
mod grid;
mod placement;
mod split;

pub use balance::balanced_dimensions;
pub use grid::{Grid, Gridding, Shift};
pub use split::{Duplicating, Splitting};
