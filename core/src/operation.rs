//! The state machines that a [`Comm`](crate::Comm) builds, and the ways to combine them.
//!
//! An operation's `'c` borrows its communicator and `'b` its buffers. The buffers are free again
//! after the operation's last use, even if it has not been dropped.

pub use crate::collective::{Collective, Placing, Reduction, Tiling};
pub use crate::group::{Duplicating, Gridding, Splitting};
#[cfg(feature = "std")]
pub use crate::operations::ReceivingVec;
pub use crate::operations::{
    Deadline, Exchanging, Join, MatchedProbing, Message, Operation, Probing, Receiving,
    ReceivingMessage, ReceivingValue, ReceivingView, Replacing, Sending, SendingValue, SendingView,
    TryProbing, WaitAll, WaitAny, WaitSome, Waiting, join, wait_all, wait_any, wait_some,
};
pub use crate::recovery::Shrinking;
