//! Going on after a rank is lost, and taking it back when it has restarted.
//!
//! The engine runs the [`agreement`], so that it goes on whatever the program does, and so that a rank
//! whose program has moved on still answers.

pub(crate) mod agreement;
#[cfg(test)]
mod proofs;

use core::cell::RefMut;
use core::task::{Poll, ready};

use crate::endpoint::Endpoint;
use crate::engine::Condition;
use crate::group::{Members, Place};
use crate::operation::{Claim, Turn, future};
use crate::transport::Profile;
use crate::wire::frame::Context;
use crate::{Comm, Error, Operation, Result};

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
    /// ```
    /// # use convoke_core::*;
    /// async fn count_the_living(world: &Comm<'_>) -> Result<u32> {
    ///     let (living, mut count) = (world.shrink().await?, [1]);
    ///     living.allreduce(&mut count, Sum).await?;
    ///     Ok(count[0])
    /// }
    /// ```
    pub fn shrink(&self) -> Shrinking<'e> {
        Shrinking::new(self, false)
    }

    /// A [`shrink`](Self::shrink) that also lets back in the ranks that have restarted and are waiting.
    ///
    /// The first call of such a rank gives it the communicator that the others got when they let it in.
    /// That ends the collectives of all older communicators.
    pub fn regroup(&self) -> Shrinking<'e> {
        Shrinking::new(self, true)
    }

    /// Whether this rank has come back into a running job, and so has missed the program's beginning.
    pub fn has_rejoined(&self) -> bool {
        self.endpoint.engine(|machine| machine.has_rejoined())
    }
}

/// An agreement on who is left, made by [`Comm::shrink`] or [`Comm::regroup`].
///
/// Dropping it does not take the rank out of the agreement: the next such call gives its outcome.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Shrinking<'e> {
    claim: Claim<&'e dyn Endpoint>,
    profile: Profile,
    is_of_job: bool,
    admits: bool,
    needs_majority: bool,
    has_entered: bool,
}

impl<'e> Shrinking<'e> {
    fn new(comm: &Comm<'e>, admits: bool) -> Self {
        Self {
            claim: Claim::new(comm.endpoint),
            profile: comm.profile,
            is_of_job: comm.context == Context::WORLD || comm.context.is_of_survivors(),
            admits,
            needs_majority: false,
            has_entered: false,
        }
    }

    /// Fails with [`Error::Minority`] unless more than half of the job's ranks are left. So of the sides of
    /// a partition, at most one goes on.
    pub fn with_majority(self) -> Self {
        Self { needs_majority: true, ..self }
    }

    fn collect(&self) -> Result<Comm<'e>> {
        let endpoint = self.claim.port;
        let ((context, _), members, size) = endpoint.engine(|machine| {
            Ok::<_, Error>((machine.verdict()?, machine.survivors().count() as u32, machine.size()))
        })?;
        if self.needs_majority && members <= size / 2 {
            endpoint.engine(|machine| machine.collect_verdict());
            return Err(Error::Minority { members, size });
        }
        let members = match members == size {
            true => Members::All,
            false => {
                let block = endpoint.blocks().lend(members as usize * size_of::<u32>());
                let mut list =
                    RefMut::map(block.map_err(Error::Exhausted)?, bytemuck::cast_slice_mut);
                endpoint.engine(|machine| {
                    list.iter_mut().zip(machine.survivors()).for_each(|(place, rank)| *place = rank)
                });
                Members::Listed(list)
            }
        };
        let place =
            Place { endpoint, entry: endpoint.engine(|machine| machine.reserve_communicator())?.0 };
        // A rank that has come back has not heard the job's earlier broadcasts.
        let comm =
            Comm::open(place, context, Profile { has_ether: false, ..self.profile }, members)?;
        endpoint.engine(|machine| machine.collect_verdict());
        Ok(comm)
    }
}

impl<'e> Operation for Shrinking<'e> {
    type Value = Comm<'e>;
    type Port = &'e dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Comm<'e>>> {
        let Self { profile, is_of_job, admits, .. } = *self;
        let endpoint = self.claim.port;
        ready!(self.claim.poll(turn, |ticket, caller| {
            if !is_of_job {
                return Poll::Ready(Err(Error::Usage(
                    "only the whole job can shrink: shrink the world's communicator, and split that again",
                )));
            } else if !core::mem::replace(&mut self.has_entered, true) {
                endpoint.engine(|machine| machine.enter_muster(profile, admits))?;
            }
            endpoint.wait_for(ticket, Condition::Verdict, caller)
        }))?;
        Poll::Ready(self.collect())
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }
}

future!([] Shrinking<'_>);
