//! What Convoke's other crates need of the core. It changes with any release, so they
//! depend on this crate's exact version, and nobody else should use it.

use crate::comm::Comm;
#[cfg(feature = "std")]
pub use crate::endpoint::Owned;
pub use crate::endpoint::observed::{Observed, Observer};
pub use crate::endpoint::{Action, Extension, Moved, Pager, RegionPoll};
use crate::endpoint::{Endpoint, EndpointRef};
#[cfg(feature = "std")]
pub use crate::engine::Executor;
pub use crate::engine::{AnyThread, Layout, Machine, Tables};
pub use crate::graph::site::Outlet;
pub use crate::graph::slot::UNREADABLE;
pub use crate::link::reliable::{ConnectionEntry, FragmentEntry, FragmentTables};
pub use crate::link::{Launcher, SingleCopy};
pub use crate::matching::hashing::{Index, IndexItem, IndexKey, IndexTable, Verdict};
pub use crate::matching::{BacklogEntry, LaneEntry, OperationEntry};
pub use crate::peers::{ChannelEntry, PeerEntry};
pub use crate::region::tables::{
    Access, FrameEntry, LockEntry, Mapping, MemberEntry, Needs, RegionEntry, RegionTables,
};
pub use crate::service::ServiceEntry;
pub use crate::service::audit::{CallEntry, CommunicatorEntry};
use crate::vocabulary::Profile;
pub use crate::vocabulary::{Block, Context, Event, Origin, Place, Sequel, Transfer};
#[cfg(feature = "std")]
pub use crate::vocabulary::{BlockPool, Lines};
pub use crate::wire::applicant::Applicant;
pub use crate::wire::discovery::{Found, Name, Seeker};
pub use crate::wire::introduction::{Introduction, Learnt, Listener, Notice};
pub use crate::wire::membership::Ballot;
pub use crate::wire::value::{decode as decode_value, with_shape};

/// The same communicator, on an endpoint that stands in front of its own.
pub fn through<'e>(comm: &'e Comm<'e>, endpoint: &'e dyn Endpoint) -> Comm<'e> {
    comm.through(EndpointRef::new(endpoint))
}

/// The same on one that it can keep, and so with requests.
#[cfg(feature = "std")]
pub fn owning(comm: &Comm<'_>, endpoint: Owned) -> Comm<'static> {
    comm.on(EndpointRef::owning(endpoint))
}

/// The same profile, under which even a small job uses the algorithms of a large one.
pub fn as_if_large(profile: Profile) -> Profile {
    crate::vocabulary::linking::PIECES.link();
    Profile { large: true, ..profile }
}

/// The same communicator, whose collectives take their host to have more ranks than cores.
pub fn as_if_oversubscribed<'e>(comm: &'e Comm<'e>) -> Comm<'e> {
    let mut comm = comm.through(comm.endpoint.clone());
    comm.profile.is_oversubscribed = true;
    comm
}

/// What a report says of an operation that could go on.
pub const UNPOLLED: &str = "and no longer polls that, so it cannot move: `join` it with what is awaited, or make it a request with `start`";
