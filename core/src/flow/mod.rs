//! Dataflow: typed stages, joined by channels, which are copied and moved while they run.
//!
//! Every rank builds the same [`Flow`], gives code to the stages that it can run, and runs it. A PC does that
//! with `convoke::flow::run`, and a board with [`Flow::serve`].
//!
//! One rank, the *conductor*, keeps each item until the next thing that has become of it is back there. It sends
//! items out on *trips* through one or more stages, and the ranks on a trip hand them on directly. So order, exactly
//! once, back-pressure and the end are all decided in one place, and a rank that runs a stage holds nothing that a
//! change or its death could lose for good.
//!
//! | file | job |
//! |---|---|
//! | `graph`, `ports`, `wiring` | what the user describes; what leads where |
//! | `stages`, `flat_map` | the code of a stage |
//! | `worker` | runs the trips that come to a rank |
//! | `conductor` | the protocol and the balancing policy, as state machines with no I/O |
//! | `control`, `report` | changing a flow, and looking at it |
//! | `message`, `buffer`, `messenger`, `run` | the bytes, where they lie, how they travel, and one rank's whole part |

mod buffer;
mod conductor;
mod control;
mod flat_map;
#[cfg(test)]
mod golden;
mod graph;
mod message;
mod messenger;
mod ports;
mod problem;
mod report;
mod run;
mod stages;
mod wiring;
mod worker;

pub use buffer::Buffer;
pub use conductor::{ItemEntry, RankEntry, Tables};
pub use control::{Change, Control};
pub use graph::{Flow, Stage};
pub use ports::{Feeds, Input, Output, Takes};
pub use problem::Problem;
pub use report::{ChannelReport, CopyReport, Report, StageReport};
pub use stages::{Branch, Stages, shape};

/// A flow has at most so many stages, and as many channels, so a `u32` is a set of either.
const MOST: usize = 32;

/// The members of a set, from the lowest.
fn each(set: impl Into<u128>) -> impl Iterator<Item = usize> + Clone {
    let mut set = set.into();
    core::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

fn has(set: u32, member: usize) -> bool {
    set >> member & 1 == 1
}
