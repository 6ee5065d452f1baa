//! Going on after a rank is lost, and taking it back when it has restarted.
//!
//! The engine runs the agreement, so that it goes on whatever the program does, and so that a rank
//! whose program has moved on still answers.
//!
//! Firmware that never calls `shrink` or `regroup` does not link their code.

use core::task::{Poll, ready};

use crate::comm::{Comm, JobPosition, List};
use crate::endpoint::EndpointRef;
use crate::operations::{Claim, Operation, Turn, future};
use crate::vocabulary::{Context, Error, Event, Origin, Profile, Result};

/// # After a failure
///
/// Every living rank of the job makes the same one of these calls, on the world's communicator or on one
/// that such a call has given. Whatever waits for a rank that has made it fails, so that all get there.
impl<'e> Comm<'e> {
    /// Agrees on the ranks that are left, and gives a communicator of them, in the job's order.
    ///
    /// It holds however many fail meanwhile. One that fails late may still be a member, and then the
    /// next collective fails, and all shrink again.
    ///
    /// Of the sides of a partition at most one goes on, and the others get [`Error::Minority`]. It takes more than
    /// half of the ranks that the last shrink has left, or half with the lowest among them. Those whose programs
    /// have returned do not count, nor those that the launcher has seen end.
    ///
    /// ```
    /// # use convoke_core::*;
    /// async fn count_the_living(world: &Comm<'_>) -> Result<u32> {
    ///     let (living, mut count) = (world.shrink().await?, [1]);
    ///     living.allreduce(&mut count, Sum).await?;
    ///     Ok(count[0])
    /// }
    /// ```
    #[track_caller]
    pub fn shrink(&self) -> Shrinking<'e> {
        Shrinking::new(self, false)
    }

    /// A [`shrink`](Self::shrink) that also lets back in the ranks that have restarted and are waiting.
    ///
    /// The first call of such a rank gives it the communicator that the others got when they let it in.
    /// That ends the collectives of all older communicators.
    #[track_caller]
    pub fn regroup(&self) -> Shrinking<'e> {
        Shrinking::new(self, true)
    }

    /// Whether this rank has come back into a running job, and so has missed the program's beginning.
    pub fn has_rejoined(&self) -> bool {
        self.endpoint.has_rejoined()
    }
}

/// An agreement on who is left, made by [`Comm::shrink`] or [`Comm::regroup`].
///
/// Dropping it does not take the rank out of the agreement: the next such call gives its outcome.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Shrinking<'e> {
    claim: Claim<EndpointRef<'e>>,
    position_in_job: JobPosition,
    profile: Profile,
    origin: Origin,
    is_of_job: bool,
    admits: bool,
    needs_majority: bool,
    allows_minority: bool,
    has_entered: bool,
}

impl<'e> Shrinking<'e> {
    #[track_caller]
    fn new(comm: &Comm<'e>, admits: bool) -> Self {
        Self {
            claim: Claim::new(comm.endpoint.clone()),
            position_in_job: comm.position_in_job,
            origin: Origin::here(),
            profile: comm.profile,
            is_of_job: comm.context == Context::WORLD || comm.context.is_of_survivors(),
            admits,
            needs_majority: false,
            allows_minority: false,
            has_entered: false,
        }
    }

    /// Gives a communicator even to a side that has no quorum. Several sides may then go on, each with its own rank 0.
    pub fn allow_minority(self) -> Self {
        Self { allows_minority: true, ..self }
    }

    /// Also fails with [`Error::Minority`] unless more than half of all the job's ranks are left.
    pub fn with_majority(self) -> Self {
        Self { needs_majority: true, ..self }
    }

    fn collect(&self) -> Result<Comm<'e>> {
        let (endpoint, size, mut members) = (&self.claim.port, self.position_in_job.job_size, 0);
        let (context, is_minority) = endpoint.verdict(&mut |_| members += 1)?;
        if is_minority && !self.allows_minority || self.needs_majority && members <= size / 2 {
            endpoint.collect_verdict();
            return Err(Error::Minority { members, size });
        }
        let mut list = None;
        if members < size {
            let mut block = endpoint.lend(members as usize * size_of::<u32>())?;
            let mut places = bytemuck::cast_slice_mut::<_, u32>(&mut block).iter_mut();
            endpoint
                .verdict(&mut |rank| places.next().into_iter().for_each(|place| *place = rank))?;
            list = Some(List::new(block, members as usize));
        }
        // A rank that has come back has not heard the job's earlier broadcasts, and all must choose as it does.
        let knows_hosts = self.profile.knows_hosts && !endpoint.has_any_rejoined();
        let profile =
            Profile { has_multicast: false, shares_memory: false, knows_hosts, ..self.profile };
        let comm =
            Comm::open(endpoint.register()?, context, (self.position_in_job, profile), list)?;
        endpoint.collect_verdict();
        Ok(comm)
    }
}

impl<'e> Operation for Shrinking<'e> {
    type Value = Comm<'e>;
    type Port = EndpointRef<'e>;

    fn port(&self) -> Self::Port {
        self.claim.port.clone()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Comm<'e>>> {
        let Self { profile, is_of_job, admits, .. } = *self;
        let endpoint = self.port();
        ready!(self.claim.poll(turn, |handle, caller| {
            if !is_of_job {
                return Poll::Ready(Err(Error::Usage(
                    "only the whole job can shrink: shrink the world's communicator, and split that again",
                )));
            } else if !core::mem::replace(&mut self.has_entered, true) {
                endpoint.join_agreement(profile, admits)?;
            }
            endpoint.wait_for(handle, Event::Verdict, caller)
        }))?;
        Poll::Ready(self.collect())
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.origin
    }
}

future!([] Shrinking<'_>);
