//! What Convoke's other crates need of the core. It changes with any release, so they
//! depend on this crate's exact version, and nobody else should use it.

use core::task::{Poll, Waker};

pub use crate::endpoint::{Endpoint, RegionPoll};
pub use crate::engine::{
    Arrival, CallEntry, Caller, ChannelEntry, CommunicatorEntry, Condition, Group, Intent, Machine,
    OperationEntry, Outgoing, Part, PeerEntry, Ticket, Transfer, Wanted,
};
pub use crate::graph::site::Outlet;
pub use crate::graph::slot::UNREADABLE;
pub use crate::observed::{Observed, Observer};
use crate::operation::Port;
pub use crate::origin::Origin;
pub use crate::shared::pager::{AnyThread, Pager};
pub use crate::shared::tables::{
    Access, FrameEntry, LockEntry, Mapping, MemberEntry, Needs, RegionEntry, RegionTables,
};
use crate::transport::Profile;
pub use crate::transport::index::{Index, IndexItem, IndexKey, IndexTable, Verdict};
pub use crate::transport::lender::{Lender, Pull};
pub use crate::transport::reliable::{ConnectionEntry, FragmentEntry, FragmentTables};
pub use crate::transport::storage::{Layout, Tables};
pub use crate::wire::applicant::Applicant;
use crate::wire::codec::Wire;
pub use crate::wire::discovery::{Found, Name, Seeker};
use crate::wire::frame::MAX_FRAME;
pub use crate::wire::frame::{Context, Envelope};
pub use crate::wire::introduction::{Introduction, Learnt, Listener, Notice};
use crate::{Comm, Operation};

/// The communicator of all ranks, with no roll call.
pub fn world(endpoint: &dyn Endpoint, profile: Profile) -> Comm<'_> {
    Comm { context: Context::WORLD, profile, ..crate::job::control(endpoint) }
}

/// The same communicator, on an endpoint that stands in front of its own.
pub fn through<'e>(comm: &'e Comm<'e>, endpoint: &'e dyn Endpoint) -> Comm<'e> {
    Comm { endpoint, ..comm.in_context(comm.context) }
}

/// The same profile, under which even a small job uses the algorithms of a large one.
pub fn as_if_large(profile: Profile) -> Profile {
    Profile { large: true, ..profile }
}

/// The same communicator, whose collectives take their host to have more ranks than cores.
pub fn as_if_crowded<'e>(comm: &'e Comm<'e>) -> Comm<'e> {
    Comm { profile: Profile { is_crowded: true, ..comm.profile }, ..comm.in_context(comm.context) }
}

/// An envelope's bytes, filled up with zeros.
pub fn on_the_wire(envelope: &Envelope) -> [u8; MAX_FRAME] {
    let mut bytes = [0; _];
    envelope.encode(&mut bytes);
    bytes
}

/// The waker with which `operation` would be waited for.
pub fn blocking_waker(operation: &impl Operation) -> Option<Waker> {
    let mut waker = None;
    let mut look = |cx: &mut core::task::Context<'_>| {
        waker = Some(cx.waker().clone());
        Poll::Ready(())
    };
    operation.port().endpoint()?.block_until(&mut look).ok()?;
    waker
}
