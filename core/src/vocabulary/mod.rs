//! What every layer speaks of: ranks, tags, time, elements, messages and errors.

#[cfg(feature = "std")]
mod access;
mod address;
mod call;
mod config;
mod context;
pub(crate) mod element;
mod error;
mod hash;
mod key;
pub(crate) mod linking;
mod listener;
mod message;
mod network;
pub(crate) mod operator;
pub(crate) mod origin;
mod polling;
mod scratch;
mod small;
pub(crate) mod time;
mod transfer;

#[cfg(feature = "std")]
pub use access::{Access, AccessKind};
pub use address::{Any, Destination, Rank, Source, Status, Tag, TagFilter};
pub use call::Call;
pub(crate) use call::Kind;
pub use config::{Config, Profile};
pub use context::Context;
pub use element::{Element, ElementType, Located};
#[cfg(feature = "std")]
pub use error::lines::Lines;
pub use error::{Cause, Error, Limit, OsError, Problem, Result};
pub(crate) use error::{FINISHED, lines};
pub(crate) use hash::{checksum, mix};
pub use key::Key;
pub(crate) use key::Mac;
pub use listener::Listener;
pub use message::{Arrival, Envelope, Intent, Outgoing, TypeCheck, Wanted};
pub use network::{Id, Shape};
pub use origin::Origin;
#[cfg(not(target_os = "none"))]
pub(crate) use polling::Sink;
pub(crate) use polling::repack;
pub use polling::{AfterPoll, Caller, Delivery, Event, Handle, Place};
#[cfg(feature = "std")]
pub use scratch::BlockPool;
pub use scratch::{Block, FixedScratch, Scratch};
pub(crate) use small::{divide, move_to_start, whole};
pub use time::Instant;
pub use transfer::Transfer;

/// Whether there is an operating system. What only a PC gains by is left out of firmware with this.
pub(crate) const HOSTED: bool = !cfg!(target_os = "none");
