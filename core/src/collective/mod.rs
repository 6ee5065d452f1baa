//! Collectives: a folder for each, with the choice among its algorithms and a file for each one.
//!
//! In the costs that head those files, p is the number of ranks, n the bytes of one rank's block,
//! and s the bytes of the scratch. A *round* is a message that must arrive before the next can go.
//!
//! Every schedule is free of deadlock without any buffering, and sends its messages even if they
//! are empty, so that ranks that disagree on a count find out.

mod aggregators;
mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod binary_blocks;
mod broadcast;
mod builder;
mod executor;
mod gather;
mod hosts;
mod memory;
mod moving;
pub(crate) mod neighbours;
mod operations;
mod partial;
mod placed;
mod raw;
mod reduce;
mod reduce_scatter;
mod reducing;
mod round_runner;
mod run;
mod scan;
mod scatter;
mod schedule;
mod shape;
#[cfg(feature = "std")]
mod sparse;
mod subset;
#[cfg(test)]
mod tests;
mod tiles;
mod transmitter;
mod tree;
#[cfg(feature = "std")]
pub(crate) mod untyped;

pub(crate) use executor::Executor;
pub use operations::{Collective, Reduction};
pub use placed::Placing;
pub use tiles::Tiling;
