//! What Convoke's other crates need of the core. It changes with any release, so they
//! depend on this crate's exact version, and nobody else should use it.

use crate::comm::Comm;
pub use crate::endpoint::observed::{Observed, Observer};
pub use crate::endpoint::{Action, Extension, Moved, Pager, RegionPoll};
use crate::endpoint::{Endpoint, EndpointRef};
#[cfg(feature = "std")]
pub use crate::endpoint::{Inspector, Owned, Reducing};
#[cfg(feature = "std")]
pub use crate::engine::Executor;
pub use crate::engine::{AnyThread, Layout, Machine, RemoteCause, Tables, UNPOLLED};
pub use crate::graph::site::Outlet;
pub use crate::graph::slot::UNREADABLE;
pub use crate::link::reliable::{ConnectionEntry, FragmentEntry, FragmentTables};
pub use crate::link::{Caller, Launcher, SingleCopy};
#[cfg(feature = "std")]
pub use crate::link::{Mapper, Words};
pub use crate::matching::hashing::{Index, IndexItem, IndexKey, IndexTable, Verdict};
pub use crate::matching::{BacklogEntry, LaneEntry, OperationEntry};
pub use crate::peers::{ChannelEntry, PeerEntry};
pub use crate::region::tables::{
    Access, Exposure, FrameEntry, LockEntry, Mapping, MemberEntry, Needs, RegionEntry, RegionTables,
};
pub use crate::service::ServiceEntry;
pub use crate::service::audit::{CallEntry, CommunicatorEntry};
use crate::vocabulary::Profile;
#[cfg(feature = "std")]
pub use crate::vocabulary::{Access as RegionAccess, AccessKind};
pub use crate::vocabulary::{
    AfterPoll, Block, Context, Delivery, Event, Listener, Origin, Place, Transfer, TypeCheck,
};
#[cfg(feature = "std")]
pub use crate::vocabulary::{BlockPool, Lines};
pub use crate::wire::applicant::Applicant;
pub use crate::wire::datagram::is_call;
pub use crate::wire::discovery::{Found, Name, Seeker};
pub use crate::wire::introduction::{Introduction, Learnt, Notice};
pub use crate::wire::membership::Ballot;
#[cfg(feature = "std")]
pub use crate::wire::observation::{Observation, Query};
pub use crate::wire::one_sided::Update;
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
pub fn as_if_oversubscribed<'e>(comm: &'e Comm<'e>, shares_memory: bool) -> Comm<'e> {
    let mut comm = comm.through(comm.endpoint.clone());
    (comm.profile.is_oversubscribed, comm.profile.shares_memory) = (true, shares_memory);
    comm
}

/// What MPI's C interface needs beyond the endpoint and the typed operations.
#[cfg(feature = "std")]
pub mod untyped {
    pub use super::{TypeCheck, Update};
    pub use crate::collective::untyped::{Combiner, Pattern, Untyped};
    use crate::endpoint::Endpoint;
    use crate::operation::Splitting;
    pub use crate::region::window::{Lent, Nearby};
    pub use crate::shared::untyped::Untyped as UntypedPart;
    use crate::vocabulary::{Context, ElementType, checksum};
    use crate::{Comm, Rank};

    /// The type of bytes that are packed from several kinds of number, whose `hash` has 24 bits. With 0 they are any bytes.
    pub const fn mixed(hash: u32) -> ElementType {
        ElementType(hash << 8 | crate::vocabulary::element::MIXED as u32)
    }

    /// The endpoint, which knows only the job's ranks.
    #[inline(always)]
    pub fn endpoint<'c>(comm: &'c Comm<'_>) -> &'c dyn Endpoint {
        &*comm.endpoint
    }

    /// Another handle of the same communicator.
    pub fn duplicate_handle(comm: &Comm<'static>) -> Comm<'static> {
        comm.on(comm.endpoint.clone())
    }

    /// The context of the program's messages, and one that only graph algorithms would use.
    pub fn contexts(comm: &Comm<'_>) -> [Context; 2] {
        [comm.context, comm.context.nodes()]
    }

    /// Another handle of `comm`, whose messages are kept apart from those of any other `name`. It has no collectives.
    pub fn apart(comm: &Comm<'static>, name: u32) -> Comm<'static> {
        let mut own = duplicate_handle(comm);
        own.context =
            Context((Context::BUILT_IN + name % (Context::NUMBERS - Context::BUILT_IN)) << 2);
        own
    }

    /// The job's rank for each of the communicator's.
    pub fn members(comm: &Comm<'_>) -> impl Iterator<Item = Rank> {
        comm.ranks().map(|rank| comm.in_job(rank))
    }

    /// A number that this rank shares with those on its host.
    pub fn host(comm: &Comm<'_>) -> u32 {
        comm.endpoint.host_of(comm.position_in_job.job_rank)
    }

    /// Whether some host has more ranks than cores.
    pub fn is_oversubscribed(comm: &Comm<'_>) -> bool {
        comm.profile.is_oversubscribed
    }

    /// A handle of `comm` whose collectives are later ones of the request that has the other, if one does.
    pub fn within<'c>(comm: &'c Comm<'_>, request: &Comm<'_>) -> Comm<'c> {
        comm.within(request)
    }

    /// A split of all ranks or of those `listed`. If they have any `terms`, those must be the same at all.
    pub fn split<'c, 'e>(
        comm: &'c Comm<'e>,
        listed: Option<&'c [Rank]>,
        terms: &[usize],
        (colour, key): (Option<u32>, i32),
    ) -> Splitting<'c, 'e> {
        let terms = if terms.is_empty() { 0 } else { checksum(terms.iter().copied()) | 2 };
        comm.split_on(listed, terms, (colour, key))
    }
}
