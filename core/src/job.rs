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
use crate::{Cause, Comm, Error, Limit, Operation, Result};

/// How long a rank that has failed waits for its peers to read its last messages.
const FAREWELL: Duration = Duration::from_millis(200);
/// How long one roll call may take, before a rank looks whether the job is running without it.
const ROLL_CALL: Duration = Duration::from_secs(4);
const FOR_EACH_RANK: Duration = Duration::from_millis(20);
const BETWEEN_ROLL_CALLS: Duration = Duration::from_millis(100);

/// [`start`]s the job, runs `program`, and then [`finish`]es the job, or [`abandon`]s it if the
/// program has failed. The driver is kept served while the program waits for anything.
pub fn run<T, E: From<Error>>(
    driver: &impl Driver,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> impl Future<Output = Result<T, E>> {
    run_after(driver, || start(driver), program)
}

/// The same after [`start_or_rejoin`].
pub fn run_or_rejoin<T, E: From<Error>>(
    driver: &impl Driver,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> impl Future<Output = Result<T, E>> {
    run_after(driver, || start_or_rejoin(driver), program)
}

async fn run_after<'d, T, E: From<Error>, S: Future<Output = Result<Comm<'d>>>>(
    driver: &'d impl Driver,
    start: impl FnOnce() -> S,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let world = start().await?;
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
    let profile = match job.endpoint.engine(|machine| machine.given_profile()) {
        Some(profile) => profile,
        None => {
            let mut least = limits(job.endpoint);
            if let Err(error) = job.agree(&mut least).await {
                abandon(driver).await;
                return Err(error);
            }
            end_roll_call(job.endpoint, least)
        }
    };
    world(job, profile)
}

/// A [`start`] for a job whose ranks may restart, all of which must call it.
///
/// If the job is running already, it waits for as long as it takes until the others let this rank back
/// in, with [`Comm::regroup`]. The join timeout runs only while no such job answers.
pub async fn start_or_rejoin(driver: &impl Driver) -> Result<Comm<'_>> {
    let job = control(driver);
    let endpoint = job.endpoint;
    if endpoint.engine(|machine| machine.given_profile()).is_some() {
        return Err(Error::Usage(
            "a job that can be rejoined needs its roll call: give it no profile",
        ));
    }
    let patience = endpoint.engine(|machine| machine.join_timeout());
    let mut deadline = job.now() + patience;
    endpoint.engine(|machine| machine.expect_knocks());
    loop {
        let mut least = limits(endpoint);
        let error = match job.agree(&mut least).timeout(ROLL_CALL + FOR_EACH_RANK * job.size).await
        {
            Ok(()) => return world(job, end_roll_call(endpoint, least)),
            Err(Error::Timeout) => endpoint.engine(|machine| machine.absentee()),
            Err(error) => error,
        };
        if !may_pass(error) {
            abandon(driver).await;
            return Err(error);
        }
        endpoint.engine(|machine| (machine.start_over(), machine.begin_knocking()));
        Waiting::until(endpoint, Condition::Verdict).await?;
        match endpoint.engine(|machine| (machine.verdict(), machine.has_found_job())) {
            (Ok((_, profile)), _) => return world(job, profile),
            (_, true) => deadline = job.now() + patience,
            _ if job.now() >= deadline => return Err(error),
            _ => {}
        }
        endpoint.engine(|machine| machine.start_over());
        job.sleep(BETWEEN_ROLL_CALLS).await?;
    }
}

/// Whether a roll call may have failed only because the job is running, or because a rank is restarting.
fn may_pass(error: Error) -> bool {
    use Cause::*;
    match error {
        Error::Lost { cause, .. } => {
            !matches!(cause, WrongKey | WrongVersion | WrongJob | Garbled | Full | NoSocket)
        }
        error => matches!(error, Error::Abandoned { .. } | Error::Timeout),
    }
}

fn scratch(endpoint: &dyn Endpoint) -> u32 {
    endpoint.blocks().block_size().try_into().unwrap_or(u32::MAX)
}

/// What the roll call finds the least of.
fn limits(endpoint: &dyn Endpoint) -> [u32; 7] {
    let scratch = scratch(endpoint);
    endpoint.engine(|machine| {
        let has_ether = machine.broadcaster().is_some().into();
        let (connections, has_cores) = (machine.connection_limit(), (!machine.is_crowded()).into());
        let [view, complement] = view_of_hosts(machine);
        [scratch, connections, machine.lot(), has_ether, has_cores, view, complement]
    })
}

fn end_roll_call(endpoint: &dyn Endpoint, least: [u32; 7]) -> Profile {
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

fn world(job: Comm<'_>, profile: Profile) -> Result<Comm<'_>> {
    if profile.scratch > scratch(job.endpoint) {
        return Err(Error::Exhausted(Limit::Scratch));
    }
    Comm { context: Context::WORLD, profile, ..job }.with_leaders()
}

/// Waits until every rank has finished and every message has arrived, and closes the connections.
///
/// It fails if a rank was lost, if a message to this rank was never received, or if ranks
/// disagreed on a collective and the program has not been told. After a [`Comm::shrink`] it does not
/// fail for a loss.
pub async fn finish(driver: &impl Driver) -> Result<()> {
    let job = control(driver);
    let endpoint = job.endpoint;
    let drained = Waiting::until(endpoint, Condition::Drained).await;
    let agreed = drained.and(match endpoint.engine(|machine| machine.take_leave()) {
        true => Waiting::until(endpoint, Condition::Verdict).await,
        false => job.agree(&mut []).await,
    });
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
