//! Starting and ending a rank's part in a job, on any [`Driver`].

use core::future::poll_fn;
use core::pin::pin;
use core::time::Duration;

use crate::collective::{Profile, view_of_hosts};
use crate::endpoint::Endpoint;
use crate::engine::Condition;
use crate::group::Members;
use crate::operation::Waiting;
use crate::transport::Driver;
use crate::wire::frame::Context;
use crate::{Comm, Error, Limit, Operation, Result};

/// How long a rank that has failed waits for its peers to read its last messages.
const FAREWELL: Duration = Duration::from_millis(200);

/// [`start`]s the job, runs `program`, and then [`finish`]es the job, or [`abandon`]s it if the
/// program has failed. The driver is kept served while the program waits for anything.
pub async fn run<T, E: From<Error>>(
    driver: &impl Driver,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let world = start(driver).await?;
    let outcome = {
        let mut program = pin!(program(&world));
        poll_fn(|cx| {
            let outcome = program.as_mut().poll(cx);
            // It may be waiting for something that is not ours.
            if outcome.is_pending() {
                driver.watch(cx.waker());
            }
            outcome
        })
        .await
    };
    match outcome {
        Ok(value) => Ok(finish(driver).await.map(|()| value)?),
        Err(error) => {
            abandon(driver).await;
            Err(error)
        }
    }
}

/// Returns the communicator of all ranks. Call it once for a driver.
///
/// Unless the [`Config`](crate::transport::Config) has a profile, it first holds the roll call: it
/// waits for every rank, and agrees with them on the limits that collectives keep to.
pub async fn start(driver: &impl Driver) -> Result<Comm<'_>> {
    let job = control(driver);
    let endpoint = job.endpoint;
    let scratch = endpoint.blocks().block_size().try_into().unwrap_or(u32::MAX);
    let (given, mut least) = endpoint.engine(|machine| {
        let has_ether = machine.broadcaster().is_some().into();
        let (connections, has_cores) = (machine.connection_limit(), (!machine.is_crowded()).into());
        let [view, complement] = view_of_hosts(machine);
        let own = [scratch, connections, machine.lot(), has_ether, has_cores, view, complement];
        (machine.given_profile(), own)
    });
    let profile = match given {
        Some(profile) if profile.scratch > scratch => return Err(Error::Exhausted(Limit::Scratch)),
        Some(profile) => profile,
        None => {
            if let Err(error) = job.agree(&mut least).await {
                abandon(driver).await;
                return Err(error);
            }
            let [scratch, connections, lot, has_ether, has_cores, view, complement] = least;
            let profile = Profile {
                has_ether: has_ether == 1,
                is_crowded: has_cores == 0 && view == !complement,
                knows_hosts: view == !complement,
                ..Profile::new(scratch, connections)
            };
            endpoint.engine(|machine| machine.all_joined(profile, lot));
            profile
        }
    };
    Comm { context: Context::WORLD, profile, ..job }.with_leaders()
}

/// Waits until every rank has finished and every message has arrived, and closes the connections.
///
/// It fails if a rank was lost, if a message to this rank was never received, or if ranks
/// disagreed on a collective and the program has not been told.
pub async fn finish(driver: &impl Driver) -> Result<()> {
    let job = control(driver);
    let endpoint = job.endpoint;
    let drained = Waiting::until(endpoint, Condition::Drained).await;
    let agreed = drained.and(job.agree(&mut []).await);
    let leftovers = endpoint.engine(|machine| machine.check_leftovers());
    let closed = Waiting::until(endpoint, Condition::Closed).await;
    // A disagreement explains a peer's failure, and a peer's failure a message left over.
    match leftovers {
        Err(Error::Mismatch { .. }) => leftovers,
        _ => agreed.and(leftovers).and(closed),
    }
}

/// Leaves the job without waiting for the others to finish. They see this rank as failed.
pub async fn abandon(driver: &impl Driver) {
    // The rank has an error to report already, and a peer that does not answer adds nothing.
    let _ = Waiting::until(driver, Condition::Closed).timeout(FAREWELL).await;
}

/// The communicator on which the job starts and ends.
pub(crate) fn control(endpoint: &dyn Endpoint) -> Comm<'_> {
    let (rank, size) = endpoint.engine(|machine| (machine.rank(), machine.size()));
    Comm {
        endpoint,
        context: Context::JOB,
        rank,
        size,
        profile: Profile::LEAST,
        members: Members::All,
        leaders: Members::All,
        _place: None,
    }
}
