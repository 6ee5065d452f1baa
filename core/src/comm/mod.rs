//! Communicators: which ranks they have, and how their messages and collectives are kept apart.

mod members;
mod numbering;
mod translation;

use core::fmt;

use self::members::Group;
pub(crate) use self::members::List;
pub(crate) use self::numbering::BuildOrder;
use self::numbering::Numbering;
use crate::endpoint::{Endpoint, EndpointRef, Registration};
use crate::vocabulary::linking::{OTHER_ENDPOINTS, PIECES};
use crate::vocabulary::{Context, Error, Instant, Profile, Rank, Result};

/// A group of ranks that exchange messages, as one of them sees it.
///
/// Its methods build [operations](crate::Operation), which start when they are first polled. A
/// [request](crate::request) starts at once. Messages from one rank to another are matched in the order in which their
/// sends started, with receives in the order in which those started.
///
/// On a PC it is `Send + Sync`, and so are its operations if their buffers are. Several threads may send and receive
/// at once. Collectives need an order, so give each thread that calls them a [`duplicate`](Self::duplicate).
pub struct Comm<'e> {
    pub(crate) endpoint: EndpointRef<'e>,
    pub(crate) context: Context,
    pub(crate) rank: Rank,
    pub(crate) size: u32,
    pub(crate) position_in_job: JobPosition,
    pub(crate) profile: Profile,
    group: Group<'e>,
    numbering: Numbering,
}

/// What every communicator has from the world's.
#[derive(Clone, Copy)]
pub(crate) struct JobPosition {
    pub(crate) job_rank: Rank,
    pub(crate) job_size: u32,
}

pub(crate) const DISORDER: Error =
    Error::Usage("a peer's part in making a communicator makes no sense");

impl<'e> Comm<'e> {
    /// The communicator of all `size` ranks, for the one whose `endpoint` this is. Make one for each endpoint, with the
    /// same `profile` at all. Only the calling thread can use it: another's operations panic.
    pub fn over(
        endpoint: &'e dyn Endpoint,
        rank: Rank,
        size: u32,
        profile: Profile,
    ) -> Result<Self> {
        OTHER_ENDPOINTS.link();
        PIECES.link();
        let world = Self::of_all(EndpointRef::new(endpoint), Context::WORLD, (rank, size), profile);
        if rank.0 >= size {
            return Err(Error::Usage("a rank must be below the job's size"));
        }
        world.check_scratch().map(|()| world)
    }

    pub(crate) fn check_scratch(&self) -> Result<()> {
        match self.profile.scratch as usize > self.endpoint.scratch().block_size() {
            true => Err(Error::Exhausted(crate::vocabulary::Limit::Scratch)),
            false => Ok(()),
        }
    }

    pub(crate) fn of_all(
        endpoint: EndpointRef<'e>,
        context: Context,
        (rank, size): (Rank, u32),
        profile: Profile,
    ) -> Self {
        let (position_in_job, group) =
            (JobPosition { job_rank: rank, job_size: size }, Group::new(None, None));
        Self {
            endpoint,
            context,
            rank,
            size,
            position_in_job,
            profile,
            group,
            numbering: Numbering::default(),
        }
    }

    /// A new communicator of these `members`, or of all. `position_in_job` and `profile` are its parent's.
    pub(crate) fn open(
        registration: Registration<'e>,
        context: Context,
        (position_in_job, profile): (JobPosition, Profile),
        members: Option<List<'e>>,
    ) -> Result<Self> {
        let JobPosition { job_rank, job_size, .. } = position_in_job;
        let members = members.filter(|list| !list.ranks().iter().copied().eq(0..job_size));
        let (mut rank, mut size) = (job_rank, job_size);
        if let Some(list) = members.as_ref().map(List::ranks) {
            let place = list.iter().position(|&member| member == job_rank.0);
            let place = place.filter(|_| list.iter().all(|&member| member < job_size));
            (rank, size) = (Rank(place.ok_or(DISORDER)? as u32), list.len() as u32);
        }
        // The job's tree has taken connections already, so the few that are left go to a tree again.
        let connections = if profile.has_few_peers(job_size) { 0 } else { profile.connections };
        let (endpoint, profile) =
            (registration.endpoint.clone(), Profile { connections, ..profile });
        let (group, numbering) =
            (Group::new(members, registration.open(context)?), Numbering::default());
        Ok(Self { endpoint, context, rank, size, position_in_job, profile, group, numbering }
            .with_leaders())
    }

    /// Another handle of the same communicator.
    pub(crate) fn through<'c>(&'c self, endpoint: EndpointRef<'c>) -> Comm<'c> {
        self.with(endpoint, self.group.share())
    }

    fn with<'c>(&self, endpoint: EndpointRef<'c>, group: Group<'c>) -> Comm<'c> {
        let Self { context, rank, size, position_in_job, profile, .. } = *self;
        Comm {
            endpoint,
            context,
            rank,
            size,
            position_in_job,
            profile,
            group,
            numbering: Numbering::default(),
        }
    }

    /// The same ranks, with the messages of graph algorithms.
    pub(crate) fn for_nodes(&self) -> Comm<'_> {
        let mut comm = self.through(self.endpoint.clone());
        comm.context = self.context.nodes();
        comm.endpoint.set_role(self.endpoint.role());
        comm
    }
}

#[cfg(feature = "std")]
impl Comm<'_> {
    /// A handle of this communicator that borrows nothing, for `thread::spawn`, `tokio::spawn` or a struct.
    ///
    /// Once the rank's program has returned, its operations fail. While one exists, a deadlock is found only if all
    /// threads of the process wait. It fails on a driver or an endpoint of your own, which is only borrowed.
    pub fn to_static(&self) -> Result<Comm<'static>> {
        self.detached(true)
    }

    pub(crate) fn detached(&self, may_leave: bool) -> Result<Comm<'static>> {
        let endpoint = self.endpoint.to_static(may_leave).ok_or(Error::Usage(
            "this communicator only borrows its endpoint: start requests in a `scope`",
        ))?;
        Ok(self.on(endpoint))
    }

    pub(crate) fn on(&self, endpoint: EndpointRef<'static>) -> Comm<'static> {
        self.with(endpoint, self.group.share())
    }
}

impl Comm<'_> {
    /// This rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Every rank, in order, this one included.
    pub fn ranks(
        &self,
    ) -> impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator + Clone + use<> {
        (0..self.size).map(Rank)
    }

    /// The rank `steps` further round the ring of all ranks: 1 is the next, −1 the previous.
    pub fn neighbour(&self, steps: i32) -> Rank {
        let steps = steps.rem_euclid(self.size as i32) as u32;
        Rank((self.rank.0 + steps) % self.size)
    }

    /// The time on this rank's clock, which in a simulation is virtual.
    pub fn now(&self) -> Instant {
        #[cfg(feature = "std")]
        if let Some(inspector) = self.endpoint.inspector() {
            inspector.note_clock();
        }
        self.endpoint.now()
    }

    /// Tells the checker that `state` is all on which this rank's future depends, at this line, beside the operations that
    /// it has in progress. Runs that differ only in how they have come here are then explored as one. Outside the
    /// checker it does nothing.
    #[track_caller]
    #[inline]
    #[cfg_attr(not(feature = "std"), allow(unused_variables, reason = "a board is not checked"))]
    pub fn note_state(&self, state: impl core::hash::Hash) {
        #[cfg(feature = "std")]
        if let Some(inspector) = self.endpoint.inspector() {
            let origin = crate::vocabulary::Origin::here();
            inspector.note_state(&|mut hasher| state.hash(&mut hasher), origin);
        }
    }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size).finish()
    }
}
